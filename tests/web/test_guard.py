import re

import pytest

ACKNOWLEDGE = {"action": "acknowledge"}


def test_every_route_but_health_needs_a_token(shop, visit):
    documented = visit().get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in documented.items() for method in methods]
    routes += [("get", path) for path in ("/", "/report", "/openapi.json", "/policies", "/nope")]
    for stranger in (visit(None), visit("guess")):
        for method, path in routes:
            code = stranger.request(method, re.sub(r"{\w+}", "1", path)).status_code
            assert code == (200 if path == "/healthz" else 401), path


def test_the_link_signs_in_with_a_cookie_that_is_not_the_token(shop, visit):
    browser = visit(None)
    response = browser.get("/?token=writer")
    assert "HttpOnly" in response.headers["set-cookie"]
    assert "writer" not in response.headers["set-cookie"] + response.text
    assert browser.get("/api/tables").status_code == 200
    assert browser.submit("/", "/logout").status_code == 401


@pytest.mark.parametrize(
    ("wanted", "reached"), [("/review", "/review"), ("//a.invalid", "/"), ("/\\a.invalid", "/")]
)
def test_signing_in_leads_only_to_this_site(shop, visit, wanted, reached):
    form = {"token": "writer", "next": wanted}
    response = visit(None).post("/login", data=form, follow_redirects=False)
    assert response.headers["location"] == reached


def test_a_cookie_alone_changes_nothing(shop, visit):
    browser = visit(None)
    browser.get("/?token=writer")
    page = f"/incidents/{browser.get('/api/incidents').json()[0]['id']}"
    assert browser.post(page, data=ACKNOWLEDGE).status_code == 403
    assert browser.post(f"/api{page}/actions", json=ACKNOWLEDGE).status_code == 403
    browser.headers["Sec-Fetch-Site"] = "same-site"
    assert browser.submit(page, **ACKNOWLEDGE).status_code == 403
    browser.headers["Sec-Fetch-Site"] = "same-origin"
    assert "Acknowledged" in browser.submit(page, **ACKNOWLEDGE).text


def test_the_read_only_token_only_reads(shop, visit):
    reader = visit("reader")
    assert "Acknowledge" not in reader.get("/incidents/1").text
    assert reader.get("/metrics").status_code == 200
    for path in ("/api/incidents/1/actions", "/api/tables/1/run", "/policies/pause"):
        assert reader.post(path, json=ACKNOWLEDGE).status_code == 403


@pytest.mark.parametrize(
    ("host", "code"),
    [("localhost:1", 200), ("[::1]:1", 200), ("Team.example", 200), ("a.invalid", 400), ("[", 400)],
)
def test_only_known_host_names_are_served(client, host, code):
    assert client.get("/", headers={"Host": host}).status_code == code


def test_a_large_request_is_refused_with_or_without_a_length(client):
    for body in (b"x" * 300_000, iter([b"x" * 100_000] * 3)):
        assert client.post("/incidents/1", content=body).status_code == 413


def test_refusals_carry_the_security_headers_too(shop, visit):
    for token in ("writer", None):
        headers = visit(token).get("/").headers
        assert "script-src 'self';" in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"
