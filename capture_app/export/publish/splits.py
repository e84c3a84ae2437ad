"""Puts each scene in one split. A scene that has one keeps it, so a test scene never becomes a training scene."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from capture_app.schema.dataset import SPLITS, PublishedSet, PublishedTake, PublishSettings, Split


def scene_key(scene: str) -> str:
    """`Kitchen` and `kitchen ` are one place."""
    return " ".join(unicodedata.normalize("NFKC", scene).casefold().replace("_", " ").split())


def assign_splits(
    takes: Sequence[PublishedTake], settings: PublishSettings, earlier: PublishedSet | None
) -> dict[str, Split]:
    keys = {scene_key(take.scene) for take in takes}
    chosen: dict[str, Split] = {}
    if earlier and (earlier.settings.seed, earlier.settings.shares) == (settings.seed, settings.shares):
        before = {take.name: earlier.splits[take.scene] for take in earlier.takes}
        chosen = {scene_key(take.scene): before[take.name] for take in takes if take.name in before}  # If renamed.
        chosen |= {scene_key(scene): split for scene, split in earlier.splits.items()}
    chosen |= {scene_key(scene): split for scene, split in settings.splits.items()}
    counts = Counter(split for key, split in chosen.items() if key in keys)
    targets = _targets(len(keys), dict(zip(SPLITS, settings.shares, strict=True)))
    for key in sorted(keys - chosen.keys(), key=lambda key: hashlib.sha256(f"{settings.seed} {key}".encode()).digest()):
        chosen[key] = max(targets, key=lambda split: targets[split] - counts[split])
        counts[chosen[key]] += 1
    return {scene: chosen[scene_key(scene)] for scene in sorted({take.scene for take in takes})}


def _targets(scenes: int, shares: Mapping[Split, float]) -> dict[Split, int]:
    """Each split with a share gets one scene, the largest first, and then they follow their shares."""
    targets = {split: 0 for split in sorted(SPLITS, key=lambda split: -shares[split]) if shares[split]}
    for _ in range(scenes):
        due = {split: shares[split] * scenes / sum(shares.values()) - count for split, count in targets.items()}
        targets[next((split for split, count in targets.items() if not count), max(due, key=due.__getitem__))] += 1
    return targets
