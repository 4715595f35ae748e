"""What stops a release before anything is built."""

import json
import threading
import urllib.error
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from packaging.version import Version

from package_index import FolderIndex, PyPI
from release import check
from tests.packaging.scratch import edit
from tests.release.steps import pretend_published
from workspace import META, NAMES, ROOT, Distribution, Refusal, distributions


@pytest.fixture
def index(tmp_path):
    return FolderIndex(tmp_path / "index")


def check_current(member, index):
    return check(member.tag(member.version), index, member.root)


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ("v1.0.0", "Expected a tag NAME-vX.Y.Z"),
        ("rl-mind-workspace-v1.0.0", "Expected a tag NAME-vX.Y.Z"),
        ("rl-mind-envs-v0.9.0", "The tag says 0.9.0, but rl-mind-envs is at"),
        ("rl-mind-vnext", "The tag says next"),
    ],
)
def test_the_tag_must_name_a_distribution_at_its_version(tag, message, index):
    with pytest.raises(Refusal, match=message):
        check(tag, index)


def test_the_changelog_must_have_the_version(repository, index):
    core = Distribution("rl-mind-core", repository)
    edit(core.changelog, f"## {core.version}", "## Unreleased")
    with pytest.raises(Refusal, match="has no section"):
        check_current(core, index)


def test_a_version_is_released_once(repository, index):
    core = Distribution("rl-mind-core", repository)
    assert check_current(core, index) == core
    pretend_published(index, core)
    with pytest.raises(Refusal, match="is already on"):
        check_current(core, index)


def test_a_member_waits_for_those_it_needs(repository, index):
    with pytest.raises(Refusal, match=r"Release rl-mind-core-v\S+ first"):
        check_current(Distribution("rl-mind-collect", repository), index)


def test_the_meta_package_needs_its_pins_current_and_released(repository, index):
    core, envs, collect, evaluation, meta = distributions(repository)
    pretend_published(index, core, envs, collect)
    with pytest.raises(Refusal, match=r"Release rl-mind-eval-v\S+ first"):
        check_current(meta, index)
    pretend_published(index, evaluation)
    assert check_current(meta, index).name == META
    edit(core.pyproject, f'version = "{core.version}"', 'version = "1.99.0"')
    pretend_published(index, core)
    with pytest.raises(Refusal, match=r"expected the pin rl-mind-core==1\.99\.0"):
        check_current(meta, index)


def test_an_outage_of_the_index_does_not_pass_for_an_unreleased_name(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response({"/known/": 200, "/unknown/": 404}.get(self.path, 503))
            self.end_headers()
            self.wfile.write(json.dumps({"versions": ["0.4.0", "1.0.0"]}).encode())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            index = PyPI(f"http://127.0.0.1:{server.server_port}")
            assert index.versions("known") == [Version("0.4.0"), Version("1.0.0")]
            assert index.versions("unknown") == []
            with pytest.raises(urllib.error.HTTPError, match="503"):
                index.versions("down")
        finally:
            server.shutdown()


@pytest.mark.parametrize("name", NAMES)
def test_each_distribution_has_its_own_pipeline(name):
    folder = ROOT / ".github" / "workflows"
    workflow = (folder / f"release-{name}.yml").read_text("utf-8")
    assert f'tags: ["{name}-v[0-9]*"]' in workflow
    assert "uses: ./.github/workflows/release.yml" in workflow
    assert workflow.replace(name, META) == (folder / f"release-{META}.yml").read_text("utf-8")
