#pragma once

#include "lake/hudi/hudi_timeline.hpp"

namespace keyjoin {

//! `<file id>_<write token>_<instant>.<format>`, or `.<file id>_<instant>.log.<number>[_<write token>]`.
struct HudiGroupFile {
	string name;
	idx_t size;
	string file_id;
	string instant;
	//! Nothing for a base file.
	optional<int64_t> log_number;
	//! An active commit names it, and `size` is what that recorded.
	bool is_named = false;
};

//! Sorts a folder's files into groups, and corrects the listing by what the active commits say. A committed file that
//! has gone then fails the read, where a listing alone would give the rows of an earlier one.
class HudiFileGroups {
public:
	HudiFileGroups(ClientContext &context, const HudiTimeline &timeline, const HudiView &view);

	//! By file id, each oldest first, without the groups that were replaced.
	std::map<string, vector<HudiGroupFile>> Of(const string &partition, const vector<FolderEntry> &listed) const;

private:
	//! Sizes, by partition and name.
	std::map<string, std::map<string, idx_t>> named;
	std::set<string> commits_naming_files;
	std::set<pair<string, string>> replaced;
};

} // namespace keyjoin
