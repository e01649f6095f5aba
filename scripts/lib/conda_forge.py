"""Installs packages from conda-forge into a new folder, on a machine that has no conda."""

import argparse
import asyncio
import hashlib
import shutil
import subprocess
import sys
import time
from pathlib import Path

import rattler

ATTEMPTS = 5
PAUSE_SECONDS = 2


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def megabytes(records: list[rattler.RepoDataRecord]) -> str:
    return f"{sum(record.size or 0 for record in records) / 1e6:,.0f} MB"


def is_whole(archive: Path, record: rattler.RepoDataRecord) -> bool:
    if not archive.exists():
        return False
    digest = hashlib.sha256()
    with archive.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.digest() == record.sha256


def download(record: rattler.RepoDataRecord, archive: Path) -> None:
    """Goes on from what an earlier attempt or an earlier run has left in `archive`."""
    shows_bar = sys.stderr.isatty() and (record.size or 0) > 20e6
    curl = ["curl", "--fail", "--location", "--continue-at", "-", "--output", str(archive)]
    curl += ["--speed-limit", "1000", "--speed-time", "60", "--connect-timeout", "60"]
    curl += ["--progress-bar"] if shows_bar else ["--silent", "--show-error"]
    cannot_resume = 33
    failures = 0
    while not is_whole(archive, record):
        if failures == ATTEMPTS:
            sys.exit(f"{record.url} could not be fetched. Run the same command again to go on.")
        if archive.exists() and archive.stat().st_size >= (record.size or 0):
            archive.unlink()
        had = archive.stat().st_size if archive.exists() else 0
        if subprocess.run([*curl, record.url], check=False).returncode == cannot_resume:
            archive.unlink()
        # An attempt that broke off after some progress does not count.
        has = archive.stat().st_size if archive.exists() else 0
        if not had < has < (record.size or 0):
            failures += 1
            time.sleep(0 if has > had else PAUSE_SECONDS)


async def install(folder: Path, specs: list[str], channel: str, platform: str) -> None:
    cache = folder.parent / "conda-cache"
    # The driver here must not limit the toolkit, since a bundle may be for another machine.
    found = [] if platform.startswith("win") else rattler.VirtualPackage.detect()
    generic = [package.into_generic() for package in found]
    machine = [package for package in generic if package.name.normalized != "__cuda"]
    windows = rattler.GenericVirtualPackage(
        rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
    )
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=machine or [windows],
    )
    records.sort(key=lambda record: -(record.size or 0))
    say(f"Fetching {len(records)} packages, {megabytes(records)}, from conda-forge into {folder}")
    downloads = cache / f"downloads-{folder.name}"
    downloads.mkdir(parents=True, exist_ok=True)
    for number, record in enumerate(records, 1):
        if (record.size or 0) > 1e6:
            name = f"{record.name.normalized} {record.version}"
            say(f"  {number} of {len(records)}: {name}, {megabytes([record])}")
        download(record, downloads / record.file_name)
        record.url = (downloads / record.file_name).as_uri()
    say(f"Unpacking into {folder}")
    # The folder appears only once it is complete.
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    await rattler.install(
        records,
        partial,
        cache_dir=cache / "packages",
        platform=rattler.Subdir(platform),
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
        alternative_target_prefix=folder,
    )
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)
    shutil.rmtree(downloads)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--channel", default="conda-forge", help="a name, or a mirror's address")
    parser.add_argument("--platform", default="linux-64")
    asked = parser.parse_args()
    try:
        asyncio.run(install(asked.folder.absolute(), asked.specs, asked.channel, asked.platform))
    except Exception as error:  # rattler's errors share no other base
        sys.exit(f"{' '.join(asked.specs)} could not be installed: {error}")
