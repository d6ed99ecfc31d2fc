#include "lake/paimon/key_sections.hpp"
#include "lake/paimon/paimon_table.hpp"

#include <set>

namespace keyjoin {

idx_t PaimonRange::RetainedBytes() const {
	idx_t bytes = sizeof(PaimonRange);
	for (auto &run : runs) {
		for (auto &file : run) {
			bytes += sizeof(file) + file.path.expected.capacity() * (file.deletion_vector ? 2 : 1);
		}
	}
	return bytes;
}

namespace {

struct PaimonReuseKey {
	struct Version {
		bool operator==(const Version &) const = default;

		string branch;
		string snapshot;
		//! It holds the options that decide which files count, and changes without a commit.
		int64_t latest_schema_id;
	};
	static Version Of(const PaimonVersion &version) {
		return {version.branch->name, version.SnapshotIdentity(), version.branch->latest_schema_id};
	}
	bool operator==(const PaimonReuseKey &) const = default;

	string catalog;
	string table;
	Version version;
	optional<Version> fallback;
	std::map<string, string> scan_options;
	ScanFilter filter;
	std::set<FieldId> projection;
	optional<idx_t> limit;
	bool is_count;
};

//! Turns the files of one version into ranges.
class PaimonPlanner {
public:
	PaimonPlanner(const PaimonVersion &version, bool is_fallback, ScanRanges &ranges)
	    : schema(*version.schema), is_incremental(version.appended_after.has_value()), is_fallback(is_fallback),
	      ranges(ranges) {
	}

	//! Leaves out the partitions that are `taken`. Returns those in which it has files, whether they match or not.
	std::set<string> Add(const vector<PaimonEntry> &files, const std::set<string> &taken) {
		std::set<string> partitions;
		std::map<pair<string_view, int64_t>, vector<const PaimonEntry *>> buckets;
		for (auto &file : files) {
			if (!IsVisible(file) || taken.contains(file.partition->identity)) {
				continue;
			}
			partitions.insert(file.partition->identity);
			if (schema.key.empty() || is_incremental) {
				AddFile(file);
			} else if (file.keys_may_match) {
				buckets[{file.partition->identity, file.bucket.number}].push_back(&file);
			}
		}
		for (auto &[place, of_bucket] : buckets) {
			AddBucket(of_bucket);
		}
		return partitions;
	}

private:
	//! A negative bucket holds rows that wait for compaction to place them.
	bool IsVisible(const PaimonEntry &file) const {
		return file.bucket.number >= 0 && (file.level > 0 || is_incremental || !schema.HidesLevelZero());
	}

	void AddBucket(const vector<const PaimonEntry *> &files) {
		// Above level 0, the writers of these tables leave one live record for each key.
		const bool is_merged = (schema.Flag("deletion-vectors.enabled") || schema.MergeEngine() == "first-row") &&
		                       std::ranges::all_of(files, [](auto *file) {
			                       return file->level > 0 && file->retraction_count.value_or(0) == 0;
		                       });
		if (is_merged) {
			std::ranges::for_each(files, [&](auto *file) { AddFile(*file); });
			return;
		}
		for (auto &section : SplitIntoSections(files)) {
			section.size() == 1 ? AddFile(*section[0][0]) : AddMerge(section);
		}
	}

	shared_ptr<PaimonRange> RangeAt(const PaimonEntry &file) const {
		auto range = make_shared_ptr<PaimonRange>();
		range->constants = file.partition->constants;
		range->bucket = file.bucket;
		range->is_of_fallback = is_fallback;
		return range;
	}

	void AddFile(const PaimonEntry &file) {
		if (!file.rows_may_match) {
			return;
		}
		const auto range = RangeAt(file);
		range->runs = {{file.file}};
		range->may_have_retractions = !schema.key.empty() && file.retraction_count != 0;
		range->sliceable_bytes = file.file.Format() == "avro" ? 0 : file.size_bytes;
		const auto deleted = file.file.deletion_vector ? file.file.deletion_vector->row_count : 0;
		if (deleted && *deleted <= file.row_count && !range->may_have_retractions) {
			range->exact_row_count = file.row_count - *deleted;
		}
		ranges.push_back(range);
	}

	void AddMerge(const KeySection &section) {
		const auto range = RangeAt(*section[0][0]);
		// A file that cannot match may still replace a row that does, so only all of them can be skipped. Even that is
		// wrong where a row is put together from several records.
		bool may_match = schema.MergeEngine() != "deduplicate" && schema.MergeEngine() != "first-row";
		for (auto &run : section) {
			range->runs.emplace_back();
			for (auto *file : run) {
				range->runs.back().push_back(file->file);
				range->bucket.count = file->bucket == range->bucket ? range->bucket.count : 0;
				may_match = may_match || file->rows_may_match;
			}
		}
		if (may_match) {
			ranges.push_back(range);
		}
	}

	const PaimonSchema &schema;
	const bool is_incremental;
	const bool is_fallback;
	ScanRanges &ranges;
};

//! A range that is merged promises no row, so it does not count.
void KeepEnoughFor(idx_t limit, ScanRanges &ranges) {
	idx_t kept = 0;
	for (idx_t rows = 0; kept < ranges.size() && rows < limit; kept++) {
		rows += ranges[kept]->exact_row_count.value_or(0);
	}
	ranges.resize(kept);
}

} // namespace

ScanPlanning PaimonTable::Plan(ScanContext &scan, const ScanRequest &request) const {
	const auto add_all = [this, &scan, &request](ScanRanges &ranges) {
		const auto taken = PaimonPlanner(chosen, false, ranges).Add(ListPaimonFiles(scan, chosen, request.filter), {});
		if (fallback) {
			PaimonPlanner(*fallback, true, ranges).Add(ListPaimonFiles(scan, *fallback, request.filter), taken);
		}
		if (request.limit) {
			KeepEnoughFor(*request.limit, ranges);
		}
		if (request.is_count) {
			CollapseCounted(ranges);
		}
		return false;
	};
	const PaimonReuseKey key {catalog,
	                          identity,
	                          PaimonReuseKey::Of(chosen),
	                          fallback ? optional(PaimonReuseKey::Of(*fallback)) : std::nullopt,
	                          scan_options,
	                          request.filter,
	                          {request.projection.begin(), request.projection.end()},
	                          request.limit,
	                          request.is_count};
	return {.key = ReuseKey::Of(key), .key_is_lasting = true, .add_batch = add_all};
}

} // namespace keyjoin
