"""`start` and `stop`, with scripts that stand in for the service managers."""

import plistlib
import subprocess

from support import require

_SYSTEMCTL = "cd; case $2 in enable) : > $4;; disable) /bin/rm -f $4;; is-active) [ -e $3 ];; esac"
_LAUNCHCTL = "cd; case $1 in bootstrap) : > on;; bootout) /bin/rm on;; print) [ -e on ];; esac"


def test_under_systemd_each_config_gets_a_valid_unit_and_stop_removes_its_own(desk, tmp_path):
    one, other = (desk(name, systemctl=_SYSTEMCTL, loginctl="").init() for name in ("100% $one", "other"))
    assert "also after a reboot" in one.run("start").out
    assert "already running" in one.run("start").out
    other.run("start")
    units = sorted((tmp_path / "config/systemd/user").iterdir())
    done = subprocess.run([*require("systemd-analyze"), "verify", *units], capture_output=True, text=True)
    assert (len(units), done.returncode, "spamwatch" in done.stderr) == (2, 0, False)
    assert "systemctl --user enable --now spamwatch.service\nloginctl" in (tmp_path / "calls").read_text()
    for said in ("has stopped", "not running"):
        assert said in other.run("stop").out
    assert [unit.name for unit in units if unit.exists()] == ["spamwatch.service"]


def test_under_launchd_the_agent_runs_this_config(desk, tmp_path):
    home = desk(launchctl=_LAUNCHCTL).init()
    home.run("start")
    assert "already running" in home.run("start").out
    [file] = (tmp_path / "Library/LaunchAgents").iterdir()
    agent = plistlib.loads(file.read_bytes())
    assert (agent["Label"], agent["RunAtLoad"]) == (file.stem, True)
    subprocess.run([*agent["ProgramArguments"], "--once"], check=True, capture_output=True)
    home.run("stop")
    assert not file.exists() and not (tmp_path / "on").exists()


def test_a_daemon_that_cannot_start_says_why_and_a_stale_process_id_is_not_signalled(desk):
    home = desk().init()
    home.configure("spamd: nowhere/spamd.sock")
    assert "nowhere" in home.run("start", code=1).err
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (home.path / "state/daemon.pid").write_text(str(bystander.pid))
        assert "not running" in home.run("stop").out
    assert bystander.returncode == 0


def test_a_daemon_that_was_started_by_hand_is_left_to_its_owner(desk):
    home = desk().init()
    daemon = home.start()
    assert "already running" in home.run("start", code=1).err
    assert "where it was started" in home.run("stop", code=1).err
    assert daemon.stop() == 0


def test_it_can_be_stopped_while_its_config_is_broken(desk):
    home = desk().init()
    home.run("start")
    home.configure("caution: [")
    assert "has stopped" in home.run("stop").out
    assert "spamwatch.yaml" in home.run("stop", code=1).err


def test_two_configs_in_one_folder_are_two_filters(maildir_home):
    maildir_home.run("init", "--config", other := maildir_home.path / "other.yaml")
    assert (maildir_home.labels(), maildir_home.labels("--config", other)) == ((25, 25, 0), (0, 0, 0))
