"""Trust in the system's authorities. It is slow to load, and as a module it is loaded once for all forked trials."""

import ssl

SYSTEM_TLS = ssl.create_default_context()
SYSTEM_TLS.set_alpn_protocols(["http/1.1"])
