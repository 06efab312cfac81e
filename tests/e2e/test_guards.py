"""The API key, and the Origin and Host checks. Every request goes to the test's own server."""

import re

import pytest

KEY = "a-key-for-this-test"
PAGE = "http://localhost:3000"
BODY = {"prompt": "Hello", "max_tokens": 1}


def test_the_key_guards_every_route_but_a_bare_health_status(start):
    server = start({"server.api_key": KEY, "log.level": "debug"})
    right = {"Authorization": f"Bearer {KEY}"}
    # The server's own list, so that a new route cannot be left out here.
    listing = server.request("GET", "/absent", headers=right).json()["error"]["message"]
    routes = set(re.findall(r"(GET|POST) (/[^,]*)", listing)) - {("GET", "/health")}
    assert len(routes) >= 5
    wrong = [{}, {"Authorization": KEY}, {"Authorization": "Bearer "}]
    wrong += [{"x-api-key": key} for key in (KEY[:-1], KEY + "x", KEY.upper())]
    for method, path in [*routes, ("GET", "/absent"), ("OPTIONS", "/v1/models")]:
        for headers in wrong:
            reply = server.request(method, f"{path}?key={KEY}", BODY, headers)
            assert (reply.status, reply.json()["error"]["type"]) == (401, "authentication_error")
            assert "/messages" in path or reply.json()["error"]["code"] == "invalid_api_key"

    assert server.request("GET", "/health").json() == {"status": "ok"}
    assert server.request("GET", "/health", headers=right).json()["model"] == "tiny"
    assert server.client.models.list().data[0].id == "tiny"
    for headers in ({"Authorization": f"bearer {KEY}"}, {"X-Api-Key": KEY, "Authorization": "x"}):
        assert server.request("POST", "/v1/completions", BODY, headers).status == 200
    assert KEY[:-1] not in server.log().lower()


def test_a_foreign_origin_is_refused_and_no_work_is_done(start):
    server = start({"server.allowed_origins": [PAGE]})
    for origin in ("http://page.example", "null", "http://localhost:3001", PAGE + ".example"):
        for method in ("POST", "OPTIONS"):
            headers = {"Origin": origin, "Content-Type": "text/plain"}
            reply = server.request(method, "/v1/completions", BODY, headers)
            assert reply.status == 403 and b"server.allowed_origins" in reply.body
            assert "Access-Control-Allow-Origin" not in reply.headers
    assert server.request("POST", "/v1/completions", BODY, {"Origin": server.url}).status == 200
    assert re.findall(r"request (\d+): prompt", server.log()) == ["1"]


@pytest.mark.parametrize("listed", [PAGE, PAGE.upper() + "/", "*"])
def test_a_listed_origin_gets_cors_on_every_kind_of_reply(start, listed):
    server = start({"server.allowed_origins": [listed], "server.api_key": KEY})
    asking = {"Origin": PAGE, "Access-Control-Request-Headers": "x-api-key, content-type"}
    keyed = {"Origin": PAGE, "x-api-key": KEY}
    replies = [
        server.request("OPTIONS", "/v1/completions", headers=asking),
        server.request("POST", "/v1/completions", BODY, {"Origin": PAGE}),
        server.request("POST", "/v1/completions", BODY, keyed),
        server.request("POST", "/v1/completions", BODY | {"stream": True}, keyed),
    ]
    assert [reply.status for reply in replies] == [204, 401, 200, 200]
    assert {reply.headers["Access-Control-Allow-Origin"] for reply in replies} == {PAGE}
    assert replies[0].headers["Access-Control-Allow-Headers"] == "x-api-key, content-type"


def test_a_foreign_host_is_refused_unless_listed(start):
    server = start({"server.allowed_hosts": ["Box.example"]})

    def status(host):
        headers = {"Host": host, "Origin": f"http://{host}"}
        return server.request("GET", "/health", headers=headers).status

    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:1", "[::1]", "[::1]:1", "box.example:1"):
        assert status(host) == 200
    for host in ("other.example", "localhost.example:1", "127.0.0.1.example", "a.box.example"):
        assert status(host) == 403
