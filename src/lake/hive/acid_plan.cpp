#include "lake/files/positions.hpp"
#include "lake/hive/hive_table.hpp"

namespace keyjoin {

static constexpr string_view SIDE_FILE_SUFFIX = "_flush_length";

//! The files that hold events. A stream notes beside a file how much of it is complete.
static vector<pair<AcidFile, idx_t>> EventFiles(ClientContext &context, const string &folder,
                                                const vector<FolderEntry> &entries) {
	std::map<string, pair<AcidFile, idx_t>> by_bucket;
	for (auto &entry : entries) {
		if (entry.is_folder || !entry.name.starts_with("bucket_") || entry.name.ends_with(SIDE_FILE_SUFFIX)) {
			continue;
		}
		AcidFile file {folder + "/" + entry.name};
		if (std::ranges::count(entries, entry.name + string(SIDE_FILE_SUFFIX), &FolderEntry::name) > 0) {
			const auto lengths = ReadSmallFile(context, file.path + string(SIDE_FILE_SUFFIX));
			auto last = string_view(lengths).substr(0, lengths.size() / 8 * 8);
			last.remove_prefix(last.empty() ? 0 : last.size() - 8);
			file.valid_bytes = last.empty() ? 0 : TakeBigEndian(last, 8);
		}
		// A task that ran twice may leave `bucket_00000_0` and `bucket_00000_1`. Its last attempt counts.
		const auto bucket = entry.name.substr(0, entry.name.find('_', string_view("bucket_").size()));
		if (file.valid_bytes.value_or(entry.size) > 0) {
			by_bucket[bucket] = {file, entry.size};
		}
	}
	vector<pair<AcidFile, idx_t>> files;
	std::ranges::transform(by_bucket, std::back_inserter(files), [](auto &entry) { return entry.second; });
	return files;
}

//! `plain` are the files of one folder, in order. Their names start with their bucket, as in `000001_0_copy_2`.
static void AddOriginals(const ScanRanges &plain, int64_t write_id, int64_t statement, ScanRanges &ranges) {
	static constexpr int64_t BUCKET_CODEC_V1 = 1 << 29;
	std::map<int64_t, shared_ptr<vector<string>>> by_bucket;
	for (auto &each : plain) {
		auto range = make_shared_ptr<HiveRange>(static_cast<const HiveRange &>(*each));
		const auto name = NameOf(range->file.path);
		const auto bucket = ParseInteger(name.substr(0, name.find('_')));
		const bool has_bucket = bucket && bucket >= 0 && bucket <= 0xFFF && statement >= 0 && statement <= 0xFFF;
		auto &files = by_bucket[bucket.value_or(-1)];
		files = files ? files : make_shared_ptr<vector<string>>();
		files->push_back(range->file.path);
		range->original = {write_id, has_bucket ? optional(BUCKET_CODEC_V1 | *bucket << 16 | statement) : std::nullopt,
		                   files};
		ranges.push_back(std::move(range));
	}
}

static void AddAcidFolder(ClientContext &context, const string &path, const AcidFolder &folder, const HiveRange &model,
                          ScanRanges &ranges) {
	const auto entries = ListHiveFolder(context, path, false);
	if (std::ranges::none_of(entries, [](auto &entry) { return entry.name.starts_with("bucket_"); })) {
		ScanRanges plain;
		PlanHivePartition(context, path, model, false, plain);
		return AddOriginals(plain, folder.first_write, folder.statement.value_or(0), ranges);
	}
	for (auto &[file, size] : EventFiles(context, path, entries)) {
		auto range = make_shared_ptr<HiveRange>(model);
		range->file = file;
		range->sliceable_bytes = size;
		ranges.push_back(std::move(range));
	}
}

//! The files from before the table was transactional.
static ScanRanges OriginalFiles(ClientContext &context, const string &location, const vector<FolderEntry> &entries,
                                const HiveRange &model) {
	ScanRanges plain;
	for (auto &entry : entries) {
		if (!entry.is_folder || !AcidFolder::Parse(entry.name)) {
			PlanHiveEntry(context, location, entry, model, false, plain);
		}
	}
	return plain;
}

void PlanAcidPartition(ClientContext &context, const string &location, HiveRange model, bool is_insert_only,
                       ScanRanges &ranges) {
	const auto entries = ListHiveFolder(context, location, false);
	vector<AcidFolder> folders;
	for (auto &entry : entries) {
		if (auto folder = entry.is_folder ? AcidFolder::Parse(entry.name) : std::nullopt) {
			folder->is_compacted |= folder->kind == AcidFolder::BASE &&
			                        FileExists(context, location + "/" + entry.name + "/_metadata_acid");
			folders.push_back(*folder);
		}
	}
	folders = ChooseAcidFolders(location, std::move(folders), *model.snapshot);
	auto deletes = make_shared_ptr<AcidDeletes>(AcidDeletes {location});
	for (auto &folder : folders) {
		if (const auto path = location + "/" + folder.name; folder.kind == AcidFolder::DELETE_DELTA) {
			for (auto &[file, size] : EventFiles(context, path, ListHiveFolder(context, path, false))) {
				deletes->files.push_back(file);
			}
		}
	}
	model.deletes = deletes;
	if (folders.empty() || folders[0].kind != AcidFolder::BASE) {
		const auto plain = OriginalFiles(context, location, entries, model);
		is_insert_only ? void(ranges.insert(ranges.end(), plain.begin(), plain.end()))
		               : AddOriginals(plain, 0, 0, ranges);
	}
	for (auto &folder : folders) {
		if (const auto path = location + "/" + folder.name; folder.kind != AcidFolder::DELETE_DELTA) {
			is_insert_only ? PlanHivePartition(context, path, model, false, ranges)
			               : AddAcidFolder(context, path, folder, model, ranges);
		}
	}
}

} // namespace keyjoin
