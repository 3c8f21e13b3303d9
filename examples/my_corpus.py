import json

from lubench import Adapter, Corpus, Ratings, Recording


class MyCorpus(Adapter):
    """Clips listed in index.json, each with a list of arousal ratings."""

    name = "my-corpus"

    def load(self, path):
        clips = json.loads((path / "index.json").read_text())
        audio = self.read_audio([path / clip["file"] for clip in clips])
        recordings = [
            Recording(c["file"], c["speaker"], c["partition"], speech, {"arousal": Ratings(c["arousal"])})
            for c, speech in zip(clips, audio, strict=True)
        ]
        return Corpus(recordings, per_clip=True)
