"""The worker process that `modsed experiment` starts for each training. It reports errors as any command does."""

import sys

from modsed_cli.cli import app, main
from modsed_cli.experiments.workers import run_worker

if __name__ == "__main__":
    app.command("worker")(run_worker)
    sys.argv.insert(1, "worker")
    main()
