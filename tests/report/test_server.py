"""`deteval view` answers only what the page needs, and only to the names that it was given."""

import io
import json
import signal
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
from PIL import Image
from support.pages import unpacked, viewing
from support.scenes import write_scene

import deteval

pytestmark = pytest.mark.slow
NAMES = ["good.png", "../secret.png", "link.png", "notes.png", "large.png"]


def get(address, path, method="GET", **headers):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=20)
    connection.request(method, urlsplit(address).path.rstrip("/") + path, headers=headers)
    with connection.getresponse() as response:
        answer = response.status, response.read()
    connection.close()
    return answer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("view")
    (root / "images").mkdir()
    for name in ("images/good.png", "images/stranger.png", "secret.png"):
        Image.new("RGB", (40, 20)).save(root / name)
    Image.new("RGB", (4000, 2000)).save(root / "images/large.png")
    (root / "images/link.png").symlink_to(root / "secret.png")
    (root / "images/notes.png").write_text("private")
    truth = {
        "images": [
            {"id": at, "file_name": name, "width": 40, "height": 20}
            for at, name in enumerate(NAMES)
        ],
        "annotations": [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    write_scene(root, truth, [{"image_id": 0, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1}])
    return root


@pytest.fixture(scope="module")
def address(folder):
    words = ["gt.json", "dt.json", "--images", "images", "--allow-host", "gpu-box"]
    before = sorted(folder.rglob("*"))
    with viewing(*words, cwd=folder) as (served, _):
        yield served
    assert sorted(folder.rglob("*")) == before


def test_it_listens_on_loopback_and_checks_the_host(address):
    assert address.startswith("http://127.0.0.1:")
    hosts = ("localhost:9999", "[::1]:1", "gpu-box:80", "example.org", "localhost.example.org")
    for path in ("/", "/parts/core", "/images/0/picture"):
        assert [get(address, path, Host=host)[0] for host in hosts] == [200, 200, 200, 400, 400]


@pytest.mark.parametrize("path", ["/", "/parts/core", "/images/0/scene", "/images/0/picture"])
def test_every_request_needs_the_token(address, path):
    server, token = address.rstrip("/").rsplit("/", 1)
    assert len(token) >= 32
    for wrong in ("", f"/{token[:-1]}", f"/{token}0", "/%ff%00", f"/x/{token}"):
        status, body = get(server + wrong, path)
        assert (status, token.encode() in body) == (403, False)
    assert get(address, path)[0] == 200


def test_the_token_is_new_at_each_start_and_goes_nowhere_else(address, demo):
    with viewing(*demo) as (served, process):
        assert urlsplit(served).path != urlsplit(address).path
        with urlopen(served) as page:
            assert page.headers["Referrer-Policy"] == "no-referrer"
            assert "Set-Cookie" not in page.headers
        process.terminate()
        assert process.stdout.read() + process.stderr.read() == ""


def test_only_the_pictures_of_the_set_are_served(address):
    answers = [get(address, f"/images/{at}/picture") for at in range(len(NAMES) + 1)]
    assert [status for status, _ in answers] == [200, 404, 404, 404, 200, 404]
    assert Image.open(io.BytesIO(answers[4][1])).size == (1600, 800)
    large = unpacked(get(address, "/images/4/scene")[1])["largePicture"]
    assert Image.open(io.BytesIO(get(address, f"/{large}")[1])).size == (4000, 2000)
    assert "cannot be read" in unpacked(get(address, "/images/3/scene")[1])["problem"]


@pytest.mark.parametrize(
    "path",
    ["/gt.json", "/images/good.png", "/images/0/../../secret.png", "/images/0/%2e%2e%2fsecret.png",
     "/images/-1/picture", "/parts/gt.json", "/images/99999999999999999999/scene"],
)  # fmt: skip
def test_a_path_from_a_request_is_never_opened(address, path):
    assert get(address, path)[0] == 404


def test_nothing_can_be_written(address):
    assert [get(address, "/", method)[0] for method in ("POST", "PUT", "DELETE")] == [405] * 3


def test_ctrl_c_stops_it_quietly(demo):
    with viewing(*demo) as (served, process):
        n_objects = deteval.evaluate(*demo).n_objects.sum()
        assert f"of {n_objects} objects" in json.dumps(unpacked(get(served, "/parts/slots")[1]))
        process.send_signal(signal.SIGINT)
        assert (process.wait(10), process.stderr.read()) == (130, "")


@pytest.mark.parametrize(
    "flags",
    [
        "--port 70000",
        "--slice-by nothing",
        "--images nowhere",
        "--top 0",
        "--allow-host gpu*.example",
        "--allow-host lab:8420",
    ],
)
def test_bad_flags_get_one_message(cli, demo, flags):
    run = cli("view", *demo, "--port", 0, *flags.split())
    assert (run.status, run.err.count("\n"), run.out) == (2, 1, "")


def test_a_port_that_is_taken(cli, demo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = cli("view", *demo, "--port", taken.getsockname()[1])
    assert (run.status, "--port 0" in run.err) == (2, True)
