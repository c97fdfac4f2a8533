"""Engines: the ways to sum a kernel over rows, in coordinates where the bandwidth is 1.

`base.Engine` says what each offers, and `choice.Engines` chooses among them.
"""
