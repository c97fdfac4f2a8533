from fastms.core._baseline import *  # noqa: F403
