"""A server on a thread of pytest's process, whose notes a trial's own process could not see."""

from pathlib import Path

import pytest

from tests.pytest_plugin.executors.support import FRESH, logged, outcomes, write_agent

SERVER = """
    import http.client, http.server, json, pytest, urllib3

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "model" not in request:
                self.server.requests.append(request)
            reply = json.dumps({"choices": [{"message": {"content": "Hi"}}], "content": []}).encode()
            self.send_response(200), self.send_header("Content-Length", len(reply)), self.end_headers()
            self.wfile.write(reply)

    def start(requests):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.requests, server.url = requests, f"http://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server

    def post(url, **body):
        assert urllib3.request("POST", url, json=body).status == 200

    def ask_model(url):
        post(f"{url}/v1/messages", model="small", max_tokens=9, messages=[{"role": "user", "content": "Hello"}])

    pytestmark = pytest.mark.tooltrace(runs=2)
"""
TESTS = """
    def test_sends_nothing(url, sent):
        post(f"{url}/v1/messages", to="Ann")
        assert sent == []

    def test_sends_one(url, sent):
        post(f"{url}/v1/messages", to="Ann")
        assert sent == [{"to": "Ann"}]
"""
IN_FIXTURES = """
    @pytest.fixture(scope="session")
    def sent():
        return []

    @pytest.fixture(scope="session")
    def url(sent):
        return start(sent).url
"""
ON_IMPORT = """
    server = start([])
    url = pytest.fixture(lambda: server.url, name="url")
    sent = pytest.fixture(lambda: server.requests, name="sent")
"""


def verdicts(project):
    return sorted((each.task_id.rpartition("sends")[2][1:], each.outcome) for each in project.results())


@pytest.mark.parametrize(
    ("server", "way"),
    [(IN_FIXTURES, "-n0"), (IN_FIXTURES, "-n2"), (IN_FIXTURES, FRESH), (ON_IMPORT, "-n0")],
    ids=["fixture", "xdist", "fresh", "import"],
)
def test_each_trial_sees_what_the_server_noted_of_it_and_of_no_other(project, server, way):
    write_agent(project, SERVER + server + TESTS, "test_mail.py")
    run = project.sweep(way, "--tooltrace-concurrency=2")
    assert verdicts(project) == [("nothing", "failed")] * 2 + [("one", "passed")] * 2, run
    assert ("a server of the fixture 'url'" if server == IN_FIXTURES else "a server that runs there") in run.out


def test_notes_in_a_closure_a_class_and_a_librarys_object_start_afresh(project):
    code = """
    import queue, socketserver

    @pytest.fixture(scope="module")
    def server():
        lines, count = queue.Queue(), 0

        class Lines(socketserver.StreamRequestHandler):
            last = None

            def handle(self):
                nonlocal count
                count += 1
                lines.put(line := self.rfile.readline())
                self.wfile.write(repr((count, Lines.last, lines.qsize())).encode())
                Lines.last = line

        with socketserver.TCPServer(("127.0.0.1", 0), Lines) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            yield server.server_address, lines
            server.shutdown()

    def test_line(server):
        with socket.create_connection(server[0]) as connection:
            connection.sendall(b"Hello\\n")
            assert connection.makefile().read() == "(1, None, 1)"
    """
    write_agent(project, SERVER + code, "test_mail.py")
    run = project.sweep()
    assert outcomes(project) == {"passed": 2}, run


def test_a_request_on_the_connection_of_a_model_call_is_seen(project):
    tests = TESTS.replace("        post(", "        ask_model(url), post(")
    write_agent(project, SERVER + IN_FIXTURES + tests, "test_mail.py")
    run = project.sweep()
    assert verdicts(project) == [("nothing", "failed")] * 2 + [("one", "passed")] * 2, run


def test_calls_to_a_model_there_stay_parallel(project):
    code = """
    def test_asks(url):
        post(f"{url}/v1/chat/completions", model="small", messages=[{"role": "user", "content": "Hello"}])
        post(f"{url}/v1/embeddings", model="small", input="Hello")
        post(f"{url}/api/chat", model="small", messages=[])
        log("started", "x")
        give_up = time.monotonic() + 20
        while os.path.getsize("started") < 4:
            assert time.monotonic() < give_up
            time.sleep(0.01)
    """
    write_agent(project, SERVER + IN_FIXTURES + code, "test_mail.py")
    run = project.sweep()
    assert (outcomes(project), "one at a time" in run.out) == ({"passed": 2}, False), run


def test_so_do_those_of_a_built_in_agent(project):
    code = """
        import pytest
        from tests.projects import SOLVING_MODEL
        from tests.scripted_server import ScriptedServer

        @pytest.fixture(scope="session")
        def tooltrace_agent(tooltrace_agent):
            with ScriptedServer(SOLVING_MODEL) as server:
                url = server.url.replace("127.0.0.1", "localhost")
                yield lambda name, config: tooltrace_agent("openai_compat", {"base_url": url, "model": "small"})

        def pytest_tooltrace_call_tool():
            log("pids", os.getpid())
    """
    write_agent(project, code, "conftest.py")
    project.task()
    run = project.sweep("--tooltrace-runs=2", "-o", f"pythonpath={Path(__file__).parents[3]}")
    assert (outcomes(project), len(set(logged(project, "pids")))) == ({"passed": 2}, 2), run
