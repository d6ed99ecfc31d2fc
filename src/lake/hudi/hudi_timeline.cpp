#include "lake/hudi/hudi_timeline.hpp"

#include "lake/hudi/instant_metadata.hpp"

namespace keyjoin {

bool IsHudiTime(string_view text) {
	return !text.empty() && std::ranges::all_of(text, StringUtil::CharacterIsDigit);
}

HudiTimeline::HudiTimeline(const string &folder, const vector<FolderEntry> &entries, string history_folder)
    : history_folder(std::move(history_folder)) {
	for (auto &entry : entries) {
		// <time>[_<completion time>].<action>[.requested | .inflight], or <time>.inflight for a commit.
		const auto parts = StringUtil::Split(entry.name, '.');
		const auto times = parts.size() < 2 ? vector<string>() : StringUtil::Split(parts[0], '_');
		if (entry.is_folder || entry.IsHidden() || times.empty() || !std::ranges::all_of(times, IsHudiTime)) {
			continue;
		}
		const HudiInstant instant {times[0], times.back(), parts[1], folder + "/" + entry.name};
		if (parts.back() == "requested" || parts.back() == "inflight") {
			pending.insert(instant.time);
			if (instant.action == "clean" && parts.back() == "requested") {
				cleans.emplace(instant.time, instant);
			}
		} else if (parts.size() == 2) {
			generation += entry.name;
			if (instant.action == "commit" || instant.action == "deltacommit" || instant.action == "replacecommit") {
				commits[instant.time] = instant;
			} else if (instant.action == "clean") {
				cleans[instant.time] = instant;
			} else if (instant.action == "savepoint") {
				savepoints.insert(instant.time);
			}
		}
	}
	// Archiving may pass over a commit that has a savepoint.
	const auto first = std::ranges::find_if(commits, [&](auto &commit) { return !savepoints.contains(commit.first); });
	start = first != commits.end() ? first->first : commits.empty() ? "" : commits.begin()->first;
}

bool HudiTimeline::Sees(ClientContext &context, const HudiView &view, const string &instant) const {
	const bool is_committed = commits.contains(instant) || (instant < start && !pending.contains(instant));
	return is_committed && instant <= view.last_instant &&
	       (!view.completed_by || CompletionTime(context, instant) <= *view.completed_by);
}

bool HudiTimeline::IsNew(ClientContext &context, const HudiView &view, const string &instant) const {
	return !view.completed_after || instant > *view.completed_after ||
	       CompletionTime(context, instant) > *view.completed_after;
}

string HudiTimeline::CompletionTime(ClientContext &context, const string &instant) const {
	if (const auto active = commits.find(instant); active != commits.end()) {
		return active->second.completion_time;
	}
	if (history_folder.empty()) {
		return instant;
	}
	const auto archived = history.Get("", [&] {
		return make_shared_ptr<const TextMap<string>>(ReadArchivedCompletionTimes(context, history_folder));
	});
	const auto found = archived->find(instant);
	return found == archived->end() ? instant : found->second;
}

vector<const HudiInstant *> HudiTimeline::SeenCommits(ClientContext &context, const HudiView &view) const {
	vector<const HudiInstant *> seen;
	for (auto &[time, commit] : commits) {
		if (Sees(context, view, time)) {
			seen.push_back(&commit);
		}
	}
	std::ranges::sort(seen, {}, &HudiInstant::completion_time);
	return seen;
}

} // namespace keyjoin
