"""Fetching DIBaS (Zieliński et al. 2017), a zip for each class, into a folder for each class."""

import http.client
import re
import shutil
import ssl
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from gramscope.errors import GramscopeError
from gramscope.images.finding import is_hidden, is_image_name
from gramscope.storage import atomic_write

URL = "https://doctoral.matinf.uj.edu.pl/database/dibas"
MAX_CLASS_BYTES = 2_000_000_000
"""Holds for a zip and for its contents. A real one has about twenty images of 9 MB."""

_ARCHIVES = """
    Acinetobacter.baumanii Actinomyces.israeli Bacteroides.fragilis Bifidobacterium.spp
    Candida.albicans Clostridium.perfringens Enterococcus.faecalis Enterococcus.faecium
    Escherichia.coli Fusobacterium Lactobacillus.casei Lactobacillus.crispatus
    Lactobacillus.delbrueckii Lactobacillus.gasseri Lactobacillus.jehnsenii
    Lactobacillus.johnsonii Lactobacillus.paracasei Lactobacillus.plantarum Lactobacillus.reuteri
    Lactobacillus.rhamnosus Lactobacillus.salivarius Listeria.monocytogenes Micrococcus.spp
    Neisseria.gonorrhoeae Porfyromonas.gingivalis Propionibacterium.acnes Proteus
    Pseudomonas.aeruginosa Staphylococcus.aureus Staphylococcus.epidermidis
    Staphylococcus.saprophiticus Streptococcus.agalactiae Veionella
"""
# A folder's name ends up on slide reports.
_SPELLINGS = {
    "baumanii": "baumannii",
    "israeli": "israelii",
    "jehnsenii": "jensenii",
    "Porfyromonas": "Porphyromonas",
    "saprophiticus": "saprophyticus",
    "Veionella": "Veillonella",
}
CLASSES = {
    " ".join(_SPELLINGS.get(word, word) for word in archive.split(".")): archive
    for archive in _ARCHIVES.split()
}
"""Each class's folder, with the name of its zip on the server."""

_WORK_FOLDER = ".downloads"
_SILENCE_S = 60
_BLOCK_BYTES = 1 << 16
_MOST_CONNECTIONS = 10


class DownloadError(GramscopeError):
    """One class could not be fetched. What has arrived is kept."""


class UnreachableError(GramscopeError):
    """No other class can be fetched either."""


def fetch_class(
    label: str, folder: Path, url: str, on_progress: Callable[[int, int | None], None]
) -> list[str]:
    """Create `folder/label`, whole or not at all. Returns the damaged images that were left out.

    Args:
        on_progress: Given the bytes that have arrived, and the total if the server states it.
    """
    work = folder / _WORK_FOLDER / CLASSES[label]
    work.mkdir(parents=True, exist_ok=True)
    address, archive = f"{url.rstrip('/')}/{CLASSES[label]}.zip", work / "archive.zip"
    if not archive.exists():
        _download(address, work / "archive.part", on_progress)
        (work / "archive.part").rename(archive)
    try:
        damaged = _unpack(archive, work / "images")
    except zipfile.BadZipFile as error:
        shutil.rmtree(work)
        raise DownloadError(f"{address} is no zip of images ({error}); check --url") from error
    (work / "images").rename(folder / label)
    shutil.rmtree(work)
    if not any(work.parent.iterdir()):
        work.parent.rmdir()
    return damaged


def _download(address: str, part: Path, on_progress: Callable[[int, int | None], None]) -> None:
    """Connects again after a cut, for as long as that brings more."""
    part.touch()
    for _ in range(_MOST_CONNECTIONS):
        had = part.stat().st_size
        try:
            _continue_download(address, part, on_progress)
            return
        except urllib.error.HTTPError as error:
            if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise DownloadError(f"{address} gives {error}; try later, or use --url") from error
            part.write_bytes(b"")
        except urllib.error.URLError as error:
            if isinstance(error.reason, FileNotFoundError):
                raise DownloadError(f"{address} is not there; check --url") from error
            raise UnreachableError(
                f"{address} can't be reached ({error.reason}); check the network and run this "
                "again, or name a mirror with --url"
            ) from error
        except (http.client.HTTPException, ConnectionError, TimeoutError, ssl.SSLError):
            if part.stat().st_size <= had:
                break
    raise DownloadError(f"{address} keeps breaking off; run this again to continue")


def _continue_download(
    address: str, part: Path, on_progress: Callable[[int, int | None], None]
) -> None:
    stamp, have = part.with_suffix(".version"), part.stat().st_size
    request = urllib.request.Request(address)
    if have:
        request.add_header("Range", f"bytes={have}-")
        # If the file has changed since, the server sends all of the new one.
        if stamp.exists() and (version := stamp.read_text("latin1")):
            request.add_header("If-Range", version)
    with urllib.request.urlopen(request, timeout=_SILENCE_S) as response:
        headers = response.headers
        resumed = headers.get("Content-Range", "").startswith(f"bytes {have}-")
        have, stated = have if resumed else 0, headers.get("Content-Length", "")
        total = have + int(stated) if stated.isdecimal() else None
        with part.open("ab" if resumed else "wb") as file:
            stamp.write_text(headers.get("Last-Modified") or headers.get("ETag", ""), "latin1")
            while block := response.read(_BLOCK_BYTES):
                have += file.write(block)
                if max(have, total or 0) > MAX_CLASS_BYTES:
                    raise DownloadError(f"{address} is too large to be DIBaS; check --url")
                on_progress(have, total)
    if total and have < total:
        raise ConnectionResetError


def _unpack(archive: Path, folder: Path) -> list[str]:
    """Flat, since `train` takes a subfolder for a slide, and DIBaS doesn't say which is which."""
    shutil.rmtree(folder, ignore_errors=True)
    damaged = []
    with zipfile.ZipFile(archive) as contents:
        members = [member for member in contents.infolist() if _is_image(member.filename)]
        if sum(member.file_size for member in members) > MAX_CLASS_BYTES:
            raise zipfile.BadZipFile("its contents are too large")
        for number, member in enumerate(members):
            path = folder / re.sub(r"[^\w.-]", "_", PurePosixPath(member.filename).name)
            if path.exists():
                path = path.with_stem(f"{path.stem}-{number}")
            try:
                with contents.open(member) as source, atomic_write(path) as file:
                    shutil.copyfileobj(source, file)
            except (zipfile.BadZipFile, zlib.error, EOFError):
                damaged.append(path.name)
    if len(damaged) == len(members):
        raise zipfile.BadZipFile("it holds no readable image")
    return damaged


def _is_image(name: str) -> bool:
    path = PurePosixPath(name)
    return is_image_name(path.name) and not any(map(is_hidden, path.parts))
