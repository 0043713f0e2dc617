"""A thread of the user's goes on importing and assigning while we look through pytest's process."""

import pytest

from tests.pytest_plugin.executors.support import outcomes, write_agent

# Another thread can run at any call and in any collection. This does its work at each, so that no luck is needed.
BUSY = """
    import gc, http.server, itertools, pytest, types, urllib.request

    class Shop:
        pass

    shop, notes, turns = Shop(), {}, itertools.count()

    def work(*_):
        turn = next(turns)
        name, module = f"busy_{turn % 101}", types.ModuleType("busy")
        for names in (sys.modules, globals(), vars(shop), notes):
            if turn // 101 % 2:
                names.pop(name, None)
            else:
                names[name] = module

    def work_in_our_walks(frame, event, argument):
        if frame.f_code.co_filename.endswith(("shared_fixtures.py", "inherited.py", "module_state.py", "child.py")):
            work()
            if event == "c_call" and argument.__name__ == "items":
                gc.set_threshold(1)
            elif event == "return":
                gc.set_threshold(700)

    gc.callbacks.append(lambda phase, _: phase == "start" and gc.get_threshold()[0] == 1 and work())
    sys.setprofile(work_in_our_walks)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200), self.end_headers()

    @pytest.fixture(scope="session")
    def server():
        with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}", shop
            server.shutdown()

    pytestmark = pytest.mark.tooltrace(runs=2)
"""


@pytest.mark.parametrize(
    "body", ["import colorsys", "assert urllib.request.urlopen(server[0]).status == 200"], ids=["forked", "in-pytest"]
)
def test_trials_are_not_disturbed(project, body):
    write_agent(project, f"{BUSY}\n    def test_shop(server):\n        {body}\n", "test_shop.py")
    run = project.sweep()
    assert outcomes(project) == {"passed": 2}, run


def test_a_lazy_module_stays_asleep(project):
    project.write("slow.py", "raise RuntimeError('woken')")
    code = """
    import importlib.util, pytest

    spec = importlib.util.find_spec("slow")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    sys.modules["slow"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["slow"])

    @pytest.fixture(scope="session")
    def name():
        return "Ann"

    @pytest.mark.tooltrace(runs=2)
    def test_name(name):
        assert type(sys.modules["slow"]) is not type(sys)
    """
    write_agent(project, code, "test_shop.py")
    run = project.sweep()
    assert outcomes(project) == {"passed": 2}, run
