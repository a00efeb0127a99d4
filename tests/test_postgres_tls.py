"""libpq's TLS parameters in a PostgreSQL URL, against a real server."""

import test_outputs

postgres, scan = test_outputs.postgres, test_outputs.scan


def test_a_url_takes_sslmode_and_sslrootcert_and_the_server_is_verified(inspect, scan, postgres):
    def run(host="127.0.0.1", mode="verify-full", root="server.crt"):
        root = f"%2F{postgres.folder}/data/{root}" if root != "system" else root
        url = f"postgresql://weir@{host}:{postgres.port}/postgres?sslmode={mode}&sslrootcert={root}&connect_timeout=9"
        settings = [f"url={url}", f"password_file={postgres.folder}/password"]
        return inspect(*scan, *(f"--set=outputs.postgres.{setting}" for setting in settings), check=False)

    for changes, cause in [
        ({"root": "other.crt"}, "invalid peer certificate"),
        ({"root": "system"}, "invalid peer certificate"),
        ({"host": "localhost"}, "not valid for name"),
        ({"root": "missing.crt"}, "missing.crt"),
        ({"mode": "verify"}, "outputs.postgres.url: sslmode must be"),
    ]:
        refused = run(**changes)
        assert (refused.status, cause in refused.stderr) == (1, True), refused.stderr
    assert postgres.query("SELECT to_regclass('weir_alerts')") == [""]
    assert run().status == 0
    assert postgres.query("SELECT count(*) FROM weir_alerts") == [str(test_outputs.ALERTS)]
