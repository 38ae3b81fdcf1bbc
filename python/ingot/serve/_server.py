"""The server's life, from the cluster's start to its end."""

import asyncio
import gc
import logging
import math
import os
import signal
import socket
import sys
from contextlib import redirect_stdout
from urllib.parse import quote

import ray
import uvicorn
import uvloop

from ingot import Error
from ingot._log import notice
from ingot.serve._batcher import Batcher
from ingot.serve._deployment import Deployment, deploy
from ingot.serve._metrics import Metrics
from ingot.serve._protocol import Protocol
from ingot.serve._routes import Routes
from ingot.serve._settings import Settings
from ingot.serve.cluster import connect


def run_server(engine: str | int, settings: Settings, listener: socket.socket) -> None:
    """Serves the engine in a file, until SIGINT or SIGTERM ends it with a KeyboardInterrupt."""
    logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.WARNING)
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")  # Serve warns of its own use of Ray
    # A server that was killed leaves its application in a joined cluster. Its successor has its name, and replaces it.
    application = f"ingot-{socket.gethostname()}-{listener.getsockname()[1]}"
    metrics = Metrics()
    results = sys.stdout
    with redirect_stdout(sys.stderr), connect(settings.address):  # Ray prints its processes' messages
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with deploy(application, _share(engine), settings, metrics) as deployment:
            routes = _make_routes(deployment, settings, metrics)
            listener.listen()
            print(_url(listener, settings.name), file=results, flush=True)
            gc.freeze()  # Ray's modules are many objects, and every full collection would walk them
            uvloop.run(_listen(routes, deployment, settings, listener))


def _share(engine: str | int) -> "ray.ObjectRef[bytes]":
    """Replicas get the engine from Ray's object store, so nodes need no common file system."""
    try:
        with open(engine, "rb") as file:
            return ray.put(file.read())
    except OSError as error:
        raise Error(f"cannot read the engine: {error}") from None


def _make_routes(deployment: Deployment, settings: Settings, metrics: Metrics) -> Routes:
    description, batching = deployment.description, deployment.description.batching
    protocol = Protocol(settings.name, description.inputs, description.outputs)
    if batching.obstacle:
        notice(f"requests are not batched{' in some profiles' if batching.profiles else ''}: {batching.obstacle}")
    batcher = Batcher(deployment.run, batching, deployment.slots, settings.max_batch)
    return Routes(protocol, batcher.infer, lambda: deployment.running > 0, settings, metrics)


def _url(listener: socket.socket, name: str) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/v2/models/{quote(name)}"


async def _listen(routes: Routes, deployment: Deployment, settings: Settings, listener: socket.socket) -> None:
    config = uvicorn.Config(
        routes.application(),
        log_level="warning",
        lifespan="off",
        ws="none",
        timeout_keep_alive=600,  # tritonclient does not send again on a connection that was closed while idle
        timeout_graceful_shutdown=math.ceil(settings.timeout),
    )
    watching = asyncio.create_task(deployment.watch())
    try:
        await uvicorn.Server(config).serve([listener])
    finally:
        watching.cancel()
