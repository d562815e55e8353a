"""The queries that list and edit the judge's guidelines."""

from pydantic import validate_call

from otel_paef.api.queries import Id, Json, Name, Queries
from otel_paef.reports.teaching import guideline_json, guidelines_json
from otel_paef.store import guideline_edits, opening
from otel_paef.store.teaching import all_guidelines


class GuidelineQueries(Queries):
    @validate_call
    def listed(self, *, service: Name = None, agent: Name = None) -> Json:
        with opening.opened(self.location) as db:
            found = all_guidelines(db)
        return guidelines_json({a: found[a] for a in found if guideline_edits.is_named(a, service, agent)})

    @validate_call
    def add(self, *, text: str, service: Name = None, agent: Name = None) -> Json:
        with opening.opened(self.location, to_change=True) as db:
            return guideline_json(*guideline_edits.add(db, service, agent, text))

    @validate_call
    def reword(self, *, guideline: Id, text: str) -> Json:
        with opening.opened(self.location, to_change=True) as db:
            return guideline_json(*guideline_edits.reword(db, guideline, text))

    @validate_call
    def remove(self, *, guideline: Id) -> Json:
        with opening.opened(self.location, to_change=True) as db:
            return guideline_json(*guideline_edits.remove(db, guideline))
