"""Which of the user's columns give the private label away."""

from privsub.evaluation._proxies.columns import proxy_table
from privsub.evaluation._proxies.search import Proxy, find_proxies

__all__ = ["Proxy", "find_proxies", "proxy_table"]
