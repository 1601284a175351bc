"""tidegauge serve"""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from tidegauge.cli.options import Many, StoreFlag, Switch, Target


def serve(
    target: Target | None = None,
    /,
    *,
    config: Path | None = None,
    store: StoreFlag = None,
    environment: str | None = None,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=Number(gte=0, lte=65535))] = 8765,
    allow_host: Many = None,
    no_schedule: Switch = False,
) -> int:
    """Run the web app, its API and the scheduler.

    The token is TIDEGAUGE_TOKEN, or else is made now and put in the printed link.
    TIDEGAUGE_READ_TOKEN is an optional second token that can only look.

    Parameters
    ----------
    target
        What "Run now" checks, where there is no config.
    config
        The config file. tidegauge.yml, if there is one.
    store
        A folder, a SQLite file or a URL. The config's, or .tidegauge/, if left out.
    environment
        Which environment to show, where the store holds several.
    host
        The address to listen on. 0.0.0.0 lets other machines in.
    port
        The port to listen on; 0 picks a free one.
    allow_host
        A host name by which the server is reached. Repeatable.
    no_schedule
        Do not run the config's schedules.
    """
    from tidegauge.web import server

    # uvicorn raises the signal again once it has stopped, which must still let the rest close.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.serve(
            target,
            config=config,
            store=store,
            environment=environment,
            host=host,
            port=port,
            hosts=allow_host or (),
            schedule=not no_schedule,
            ready=lambda link: print(f"tidegauge is at {link}", flush=True),
        )
    return 0
