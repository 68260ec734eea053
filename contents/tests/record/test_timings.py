"""The inequalities that the lock rests on. test_keeping_the_lock.py shows them at work."""

import re

from contents.exec import live_connection
from contents.record import lock
from contents.step import waiting

from ..scripts import ROOT


def in_run_sh(pattern):
    [seconds] = re.findall(pattern, (ROOT / "contents/exec/run.sh").read_text())
    return int(seconds)


def test_a_holder_that_is_in_touch_is_always_sure_of_its_lock():
    assert lock.RENEW_SECONDS + lock.PAUSE_SECONDS < lock.SAFE_SECONDS


def test_a_start_arrives_before_another_step_can_take_the_lock():
    assert lock.SAFE_SECONDS + lock.DELIVERY_SECONDS <= lock.SILENCE_SECONDS


def test_a_script_with_no_folder_refuses_a_start_that_is_no_longer_safe():
    assert in_run_sh(r"k_now \+ (\d+)\)\) k_why=late") <= lock.SAFE_SECONDS


def test_an_outage_that_both_steps_meet_is_no_silence():
    assert lock.RENEW_SECONDS + lock.LONGEST_GAP_SECONDS < lock.SILENCE_SECONDS


def test_a_step_that_waits_reads_often_enough_to_count_all_its_time():
    assert waiting.LONGEST_PAUSE < lock.LONGEST_GAP_SECONDS


def test_a_holder_that_is_back_is_heard_from_in_time():
    assert lock.PAUSE_SECONDS < lock.RETURN_SECONDS


def test_a_step_comes_back_before_the_script_gives_up_on_it():
    gives_up = in_run_sh(r"k_silent \+= 1\)\) != (\d+)")
    assert live_connection.HEARTBEAT_SECONDS < live_connection.PATIENCE_SECONDS < gives_up


def test_the_manual_has_the_same_figures():
    text = " ".join((ROOT / "docs/run-once.md").read_text().split())
    assert f"renews its lock every {lock.RENEW_SECONDS} seconds" in text
    assert f"after watching {lock.SILENCE_SECONDS} seconds" in text
    assert f"for more than {lock.DELIVERY_SECONDS} seconds" in text
