"""A PgBouncer of one's own, in transaction mode, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.helpers.common import until
from tests.helpers.postgres import PASSWORD, free_port

PROGRAM = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
BACKENDS = 4


@contextmanager
def transaction_pooler(cluster):
    """Gives the pooler's port. It hands out backends in turn, so that anything kept in a session shows at once."""
    port, user = free_port(), "nobody" if os.getuid() == 0 else None  # PgBouncer refuses to run as root

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory(prefix="ringswarm-pooler-") as folder:
        Path(folder, "users").write_text(f'"swarm" "{PASSWORD}"\n')
        Path(folder, "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            f"pool_mode = transaction\ndefault_pool_size = {BACKENDS}\nserver_round_robin = 1\n"
        )
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([PROGRAM, "-q", "pooler.ini"], cwd=folder, user=user) as process:
            try:
                until(listening, 20)
                yield port
            finally:
                process.kill()
