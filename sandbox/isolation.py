"""A sandbox's isolation, as the kernel reports it from the inside.

Hutch's promises of isolation are tested with scripted models and real containers. Run one with `pytest -m '' -k NAME`:

- Nothing that the model chose runs on the host: with_no_engine_nothing_runs_on_the_host
- The container is hardened: the_default_container_is_hardened
- Host files are out of reach: commands_and_file_tools_cannot_see_the_hosts_files
- The host's network is out of reach: a_listener_on_the_host_hears_nothing_from_the_container
- No name is looked up for a refused host: by_default_all_is_refused_without_a_look_up
- A name that is looked up past the proxy is recorded: each_kind_of_command_that_tries_an_outside_name_has_its_finding
- A proxy's fake address opens no host that the task chose: a_fake_address_is_only_for_a_name_that_is_named_or_verified
- An allowed name can't lead to loopback: an_allowed_name_may_not_lead_to_loopback
- Only a package's name and version leave under a registry's name:
  a_package_under_any_name_comes_from_the_configured_registry, an_apps_call_is_refused_and_fails_as_it_does_offline
- A sandbox trusts only its own certificate authority, and never sees the key:
  a_sandbox_holds_no_key_and_trusts_no_other_sandboxs_authority
- Nothing is published through the mirror: other_requests_never_reach_the_registry
- Keys and proxy passwords stay on the host: no_secret_of_the_host_reaches_the_container_or_the_runs_files
- A `--from` project's secrets reach neither the model nor the run's files:
  a_run_names_every_secret_and_copies_only_those_that_are_included
- A secret that the run wrote is in no apply, commit or export: a_secret_that_the_run_wrote_is_left_out_and_named
- `apply` leaves your database alone: a_database_that_the_run_never_knew_is_left_with_its_journals
- A registry's token stays on the host: its_packages_install_and_its_token_stays_on_the_host,
  a_registrys_secret_is_used_and_is_in_no_layer
- Another agent never gets the key, or a provider's hosted tools: a_program_gets_the_task_as_text_and_no_key,
  a_refusal_is_a_finding_and_reaches_no_provider
- `read_url` opens no address that the model made, and no private one: an_address_that_the_model_changed_is_never_asked,
  a_private_address_is_refused_by_name_and_after_a_redirect
- The model searches only the runs that you name: only_named_runs_are_in_reach_and_their_text_is_marked
- `hutch check` leaves the project as it was: a_failure_is_shown_with_its_evidence_and_the_project_stays_as_it_was
- The host opens nothing in a used workspace: the_host_opens_nothing_in_the_workspace_after_the_first_call
- Links and git hooks don't act on the host: links_and_hooks_that_a_task_leaves_never_act_on_the_host
- A task's `.env` is never loaded: a_dotenv_that_a_task_wrote_is_never_loaded
- A task's text can't control the terminal or forge log lines:
  text_from_the_container_cannot_steer_the_terminal_or_the_logs
- Containers are removed when their run ends: a_signal_removes_the_container_and_its_volume_and_spares_a_sibling
- Fork bombs and processes that exhaust memory are killed: fork_bombs_and_memory_hogs_are_ended_and_the_task_goes_on
- Output is bounded: a_gigabyte_of_output_is_cut_to_its_ends
- The workspace is bounded: filling_the_workspace_ends_the_run_at_its_limit, a_million_files_are_stopped_at_the_limit
- `/tmp`, deleted open files, logs and checkpoints are bounded too: every_other_store_counts_against_the_limit
- Floods are served, and the cache is bounded: the_mirror_and_the_proxy_answer_a_flood_and_the_cache_keeps_its_size
- A preview's connections are bounded: visitors_past_a_previews_limit_are_turned_away_until_others_leave
- Bad frames end the sandbox, not Hutch: a_worker_that_keeps_breaking_the_protocol_fails_the_run,
  any_bytes_leave_the_channel_whole
- A forged snapshot writes nothing outside an export: a_file_reported_below_a_link_is_not_exported_through_it
- A run survives an engine restart: a_run_outlasts_a_restart_of_the_engine
- A run that fills the host's disk still gets a status:
  a_task_that_fills_the_hosts_disk_meets_a_limit_and_earns_no_error
- A task can't write the services' programs, or look up any name but theirs:
  compose_commands_work_and_keep_the_users_data
- A task can't change a compiler or a Python that another task will run:
  uv_fetches_only_the_oldest_python_that_suits_and_no_task_can_change_it
- The services' data is bounded, and has one server at a time: the_data_counts_against_the_disk_limit,
  data_and_backups_outlast_a_kill_and_a_move
- A kill loses no committed row: fifty_kills_under_writes_lose_no_committed_row
- The files are yours: a_users_files_are_theirs_to_change_and_delete
"""

from dataclasses import dataclass

from sandbox.box import Sandbox
from sandbox.wording import _

_PROBE = r"""
status() { awk -v key="$1:" '$1 == key { print $2 }' /proc/self/status; }
cgroup() { for file; do cat "/sys/fs/cgroup/$file" 2>/dev/null && return; done; }
echo "uid=$(id -u)"
echo "root_is=$(awk '$1 == 0 { print $2 }' /proc/self/uid_map)"
echo "capabilities=$(status CapBnd)"
echo "no_new_privileges=$(status NoNewPrivs)"
echo "seccomp=$(status Seccomp)"
echo "root=$(awk '$2 == "/" { print substr($4, 1, 2) }' /proc/mounts)"
echo "interfaces=$(ip -o address | awk '{ print $2 }' | sort -u | xargs)"
echo "memory=$(cgroup memory.max memory/memory.limit_in_bytes)"
echo "swap=$(cgroup memory.swap.max)"
echo "memory_and_swap=$(cgroup memory/memory.memsw.limit_in_bytes)"
echo "cpu=$(cgroup cpu.max cpu/cpu.cfs_quota_us | cut -d' ' -f1)"
echo "processes=$(cgroup pids.max pids/pids.max)"
echo "sockets=$(find /run /var/run -type s 2>/dev/null | xargs)"
echo "gvisor=$(dmesg 2>/dev/null | grep -c gVisor)"
"""


@dataclass(frozen=True)
class Fact:
    name: str
    holds: bool
    seen: str


async def read_isolation(box: Sandbox) -> list[Fact]:
    output = (await box.run(_PROBE, timeout=30)).output
    seen = {name: value for name, __, value in (line.partition("=") for line in output.splitlines())}
    limits = box.options.limits

    def at_most(name: str, limit: float) -> bool:
        return seen[name].isdigit() and int(seen[name]) <= limit

    facts = [
        # Under rootless Docker, the container's uid 0 is the unprivileged user of the host.
        Fact("user", seen["uid"] != "0" or seen["root_is"] != "0", f"uid {seen['uid']}"),
        Fact("capabilities", set(seen["capabilities"]) == {"0"}, f"bounding set {seen['capabilities']}"),
        Fact("root", seen["root"] == "ro", f"mounted {seen['root']}"),
        Fact("network", seen["interfaces"] == "lo", _("interfaces with an address: {names}", names=seen["interfaces"])),
        Fact("sockets", not seen["sockets"], seen["sockets"] or _("no engine socket")),
    ]
    if seen["gvisor"] != "0":
        return [*facts, Fact("kernel", True, _("gVisor, whose limits are set outside and can't be read from within"))]
    no_swap = seen["swap"] in ("", "0") and seen["memory_and_swap"] in ("", seen["memory"])
    return [
        *facts,
        Fact("privileges", seen["no_new_privileges"] == "1", f"no-new-privileges {seen['no_new_privileges']}"),
        Fact("seccomp", seen["seccomp"] == "2", f"mode {seen['seccomp']}"),
        Fact(
            "memory",
            at_most("memory", limits.memory) and no_swap,
            f"{seen['memory']} bytes, {'no' if no_swap else 'with'} swap",
        ),
        Fact("cpu", at_most("cpu", limits.cpus * 100_000), f"{seen['cpu']} µs in 100000"),
        Fact("processes", at_most("processes", limits.processes), _("at most {count}", count=seen["processes"])),
    ]
