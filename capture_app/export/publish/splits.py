"""Puts each scene in one split. A scene that has one keeps it, so a test scene never becomes a training scene."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

from capture_app import __version__
from capture_app.schema.dataset import SPLITS, PublishedSet, PublishedTake, PublishSettings, SceneSplit, Split


def scene_key(scene: str) -> str:
    """`Café` and `cafe ` are one place."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", scene))
    return " ".join(unicodedata.normalize("NFKC", plain).casefold().replace("_", " ").replace("-", " ").split())


def _hashed(scene: str) -> str:
    return hashlib.sha256(scene_key(scene).encode(errors="replace")).hexdigest()[:16]


def with_splits(
    takes: list[PublishedTake], settings: PublishSettings, earlier: PublishedSet | None, given: Iterable[str] = ()
) -> PublishedSet:
    """It remembers the scenes that are not in it now, for when they return. `given` are those placed or freed now."""
    known = dict(earlier.absent_scenes) if earlier else {}
    for key in known.keys() & map(_hashed, given):
        known[key] = SceneSplit(split=known[key].split)
    spelled = dict[str, Split]()  # Release 0.2.0 could put two spellings of a scene in two splits. Neither moves.
    if earlier and (earlier.settings.seed, earlier.settings.shares) == (settings.seed, settings.shares):
        spelled = dict(earlier.splits)
        known |= {_hashed(scene): SceneSplit(split=split) for scene, split in spelled.items()}
        before = {take.name: earlier.splits[take.scene] for take in earlier.takes}
        for take in (take for take in takes if take.name in before):  # Its scene may have been renamed.
            known.setdefault(_hashed(take.scene), SceneSplit(split=before[take.name]))
    else:
        known = {key: one for key, one in known.items() if one.placed}
    known |= {_hashed(scene): SceneSplit(split=split, placed=True) for scene, split in settings.splits.items()}
    scenes = {scene: _hashed(scene) for scene in sorted({take.scene for take in takes})}
    keys = {key: scene for scene, key in scenes.items()}
    counts = Counter(known[key].split for key in keys if key in known)
    targets = _targets(len(keys), dict(zip(SPLITS, settings.shares, strict=True)))
    deal = {key: hashlib.sha256(f"{settings.seed} {scene_key(scene)}".encode()).digest() for key, scene in keys.items()}
    for key in sorted(keys.keys() - known.keys(), key=deal.__getitem__):
        known[key] = SceneSplit(split=max(targets, key=lambda split: targets[split] - counts[split]))
        counts[known[key].split] += 1
    placed = {scene: split for scene, split in settings.splits.items() if _hashed(scene) in keys}
    stated = set(map(_hashed, placed))
    placed |= {scene: known[key].split for key, scene in keys.items() if known[key].placed and key not in stated}
    spelled = {scene: split for scene, split in spelled.items() if not known[_hashed(scene)].placed} | placed
    return PublishedSet(
        app_version=__version__,
        settings=settings.model_copy(update={"splits": placed}),
        splits={scene: spelled.get(scene, known[key].split) for scene, key in scenes.items()},
        takes=takes,
        absent_scenes={key: known[key] for key in sorted(known.keys() - keys.keys())},
    )


def _targets(scenes: int, shares: Mapping[Split, float]) -> dict[Split, int]:
    """Each split with a share gets one scene, the largest first, and then they follow their shares."""
    targets = {split: 0 for split in sorted(SPLITS, key=lambda split: -shares[split]) if shares[split]}
    for _ in range(scenes):
        due = {split: shares[split] * scenes / sum(shares.values()) - count for split, count in targets.items()}
        targets[next((split for split, count in targets.items() if not count), max(due, key=due.__getitem__))] += 1
    return targets
