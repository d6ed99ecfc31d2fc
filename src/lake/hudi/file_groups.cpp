#include "lake/hudi/file_groups.hpp"

#include "lake/hudi/instant_metadata.hpp"

namespace keyjoin {

static optional<HudiGroupFile> ParseGroupFile(string_view name, idx_t size) {
	static constexpr string_view LOG = ".log.";
	const auto log = name.starts_with('.') ? name.find(LOG, 1) : string_view::npos;
	const bool is_log = log != string_view::npos;
	// These hold checksums, and the changes that are kept for CDC queries.
	if (name.starts_with('.') != is_log || name.ends_with(".crc") || name.ends_with(".cdc")) {
		return std::nullopt;
	}
	const auto stem = is_log ? name.substr(1, log - 1) : name.substr(0, name.rfind('.'));
	const auto last = stem.rfind('_');
	if (last == string_view::npos || !IsHudiTime(stem.substr(last + 1))) {
		return std::nullopt;
	}
	HudiGroupFile file {string(name), size, string(stem.substr(0, is_log ? last : stem.find('_'))),
	                    string(stem.substr(last + 1))};
	if (is_log) {
		const auto rest = name.substr(log + LOG.size());
		file.log_number = ParseInteger(rest.substr(0, rest.find('_')));
	}
	return is_log && !file.log_number ? std::nullopt : optional(file);
}

HudiFileGroups::HudiFileGroups(ClientContext &context, const HudiTimeline &timeline, const HudiView &view) {
	const auto commits = timeline.SeenCommits(context, view);
	mutex lock;
	InParallel(context, commits.size(), [&](idx_t i) {
		const auto commit = HudiCommitMetadata::Read(context, *commits[i]);
		const lock_guard<mutex> guard(lock);
		replaced.insert(commit.replaced.begin(), commit.replaced.end());
		for (auto &[partition, file] : commit.written) {
			// Before version 8, several commits may append to one log.
			auto &size = named[partition][file.name];
			size = std::max(size, file.size);
			commits_naming_files.insert(commits[i]->time);
		}
	});
}

std::map<string, vector<HudiGroupFile>> HudiFileGroups::Of(const string &partition,
                                                           const vector<FolderEntry> &listed) const {
	static const std::map<string, idx_t> NONE;
	auto &named_here = named.contains(partition) ? named.at(partition) : NONE;
	std::map<string, vector<HudiGroupFile>> groups;
	for (auto &[name, size] : named_here) {
		if (auto file = ParseGroupFile(name, size)) {
			file->is_named = true;
			groups[file->file_id].push_back(*file);
		}
	}
	for (auto &entry : listed) {
		const auto file = ParseGroupFile(entry.name, entry.size);
		// A base file that its own commit does not name is from a task that lost to another attempt.
		if (file && !entry.is_folder && !named_here.contains(entry.name) &&
		    (file->log_number || !commits_naming_files.contains(file->instant))) {
			groups[file->file_id].push_back(*file);
		}
	}
	std::erase_if(groups, [&](auto &group) { return replaced.contains({partition, group.first}); });
	for (auto &[file_id, files] : groups) {
		// Of the attempts of an archived commit, the unfinished ones are the shorter.
		std::ranges::sort(files, {}, [](auto &file) {
			return std::tuple(string_view(file.instant), file.log_number, file.log_number ? 0 : file.size,
			                  string_view(file.name));
		});
	}
	return groups;
}

} // namespace keyjoin
