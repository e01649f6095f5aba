"""A new Debian system in a folder, with the project's files and nothing else."""

import os
import shutil
import subprocess

from mocks import TOP

# These say how this machine reaches its package mirrors.
NETWORK_FILES = ["etc/resolv.conf", "etc/hosts", "usr/local/share/ca-certificates"]
NETWORK_WORDS = ("PROXY", "CERT", "CA_BUNDLE", "INDEX_URL", "CONDA_MIRROR")
ENTER = """
mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys" &&
  exec chroot "$0" env -C /cnnbench "$@"
"""


class BareRoot:
    def __init__(self, folder, release):
        self.folder = folder
        subprocess.run(
            ["debootstrap", "--variant=minbase", release, folder], check=True, capture_output=True
        )
        subprocess.run(["cp", "-rL", "--parents", *NETWORK_FILES, folder], cwd="/", check=False)
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=TOP, text=True).split("\0"):
            if (TOP / name).is_file():
                self.add(TOP / name, f"cnnbench/{name}")

    def add(self, file, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, self.folder / name)

    def run(self, *command, **environment):
        """The mounts end with the command, so the folder can then be removed safely."""
        network = {
            name: value
            for name, value in os.environ.items()
            if any(word in name.upper() for word in NETWORK_WORDS)
        }
        basics = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
        return subprocess.run(
            ["unshare", "--mount", "sh", "-c", ENTER, self.folder, *command],
            env=network | basics | {name: str(value) for name, value in environment.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
