import pytest

from vqdesign.kernels import machine


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"])
def test_the_environment_limits_the_default(monkeypatch, name):
    monkeypatch.setenv(name, "1")
    assert machine.default_threads() == 1
    monkeypatch.setenv(name, "many")
    assert machine.default_threads() >= 1


def test_cgroup_quotas(tmp_path):
    for name, text in {
        "job/cpu.max": "150000 100000",
        "job/step/cpu.max": "max 100000",
        "cpu,cpuacct/cpu.cfs_quota_us": "100000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.cgroup_quotas(tmp_path, "0::/job/step\n") == [2]
    assert machine.cgroup_quotas(tmp_path, "3:memory:/job\n2:cpu,cpuacct:/\n") == [1]


@pytest.mark.parametrize("listed", ["cpu,cpuacct,memory", "memory,cpuacct,cpu"])
def test_v1_controllers_may_be_listed_in_another_order_than_their_folder(tmp_path, listed):
    (tmp_path / "cpuset").mkdir()
    (job := tmp_path / "cpu,cpuacct,memory" / "job").mkdir(parents=True)
    (job / "cpu.cfs_quota_us").write_text("300000\n")
    (job / "cpu.cfs_period_us").write_text("100000\n")
    (job / "memory.limit_in_bytes").write_text("4096\n")
    membership = f"5:cpuset:/\n4:{listed}:/job\n"
    assert machine.cgroup_quotas(tmp_path, membership) == [3]
    assert machine.cgroup_memory(tmp_path, membership) == [4096]
