from lubench import Categories, Recording, Scheme, Speech
from lubench.kit import Findings, Release, Sheet, Tree, audio_files, audio_of, count_unrated, folded

EMOTIONS = ["anger", "joy", "neutral"]
COLUMNS = ["clip", "rater", "vote"]


class Voices(Release):
    """audio/<speaker>_<acted emotion>_<take>.wav, and labels/votes.csv with a row per vote."""

    name = "voices"
    licence = "CC BY 4.0"

    def read(self, path, excluded):
        tree, findings = Tree(path, "Voices"), Findings()
        folder = tree.need("audio")
        audio = audio_files(folder)
        sheet = Sheet.read(tree.need("labels") / "votes.csv", required=COLUMNS, text=COLUMNS)
        rows = sheet.text.assign(clip=sheet.text["clip"].map(folded))
        sheet.refuse(~rows["vote"].isin(EMOTIONS), "vote", f"is not one of {', '.join(EMOTIONS)}")
        sheet.refuse(rows.duplicated(["clip", "rater"]), "rater", "has voted on this clip before")
        votes = {}
        for clip, rater, vote in rows[COLUMNS].itertuples(index=False):
            votes.setdefault(clip, {})[rater] = (vote,)

        def read_clip(clip, own):
            if excluded(clip):
                own.leave_out("excluded clips", clip)
                return None
            speaker, acted, _ = clip.split("_")
            speech = Speech.from_file(audio_of(clip, audio, folder))
            categories = Categories(votes[clip], self_reported=(acted,))
            return Recording(clip, speaker, None, speech, {}, categories=categories)

        recordings = findings.each(read_clip, votes)
        count_unrated(audio, votes, excluded, findings)
        findings.expect(sum(each is not None for each in recordings), 600, "clips")
        scheme = Scheme({word: word for word in EMOTIONS}, own="acted", need_both=False)
        return findings.corpus(recordings, per_clip=True, scheme=scheme)
