"""What `ingot serve` becomes once it has an engine. Without one it only checks that it could start."""

import importlib.util
import socket
import sys

from ingot import Error
from ingot.serve._settings import Settings, UsageError, parse_settings


def _bind(settings: Settings) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[
            0
        ]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise Error(f"cannot listen on port {settings.port} of '{settings.host}': {error}") from None
    return listener


def _start(settings: Settings) -> None:
    for module in ("ray", "uvicorn", "uvloop", "starlette", "prometheus_client", "ml_dtypes"):
        if importlib.util.find_spec(module) is None:
            raise Error(f"{sys.executable} lacks {module}; install it with: pip install 'ingot-runtime[serve]'")
    with _bind(settings) as listener:
        if settings.engine is not None:
            from ingot.serve._server import run_server

            run_server(settings.engine, settings, listener)


def main() -> int:
    try:
        _start(parse_settings(sys.argv[1:]))
    except (UsageError, Error) as error:
        print(f"ingot: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        pass  # the usual way to stop a server
    return 0


if __name__ == "__main__":
    sys.exit(main())
