#pragma once

#include "lake/files/storage.hpp"
#include "lake/hive/acid_folders.hpp"
#include "lake/hive/hive_storage.hpp"
#include "lake/lake_table.hpp"

namespace keyjoin {

struct HivePartition {
	//! `day=2026-01-31/city=Oslo`
	string name;
	string location;
	shared_ptr<const HiveStorage> storage;
};

//! Where a table's partitions and committed writes are known: in a metastore, or only in its folders.
//! It serves one statement, from any thread.
class HiveSource {
public:
	virtual ~HiveSource() = default;

	//! `admits` may be asked about the start of a name too.
	virtual vector<string> PartitionNames(ClientContext &context,
	                                      const std::function<bool(const string &)> &admits) const = 0;
	virtual vector<HivePartition> Partitions(ClientContext &context, const vector<string> &names) const = 0;
	virtual shared_ptr<const AcidSnapshot> Snapshot(ClientContext &context) const = 0;
};

struct HiveDefinition {
	enum Transactions : uint8_t { NONE, INSERT_ONLY, FULL };

	//! Both are empty without a metastore.
	string catalog;
	string table;
	string location;
	HiveStorage storage;
	vector<Field> partition_columns;
	Transactions transactions = NONE;
};

//! A file of a transactional table.
struct AcidFile {
	string path;
	//! Of a file that a stream is still appending to.
	optional<idx_t> valid_bytes;
};

//! The delete deltas of one partition.
struct AcidDeletes {
	string partition_location;
	vector<AcidFile> files;
};

struct HiveRange : ScanRange {
	idx_t RetainedBytes() const override {
		return sizeof(HiveRange) + file.path.capacity();
	}

	AcidFile file;
	shared_ptr<const HiveStorage> storage;

	//! The rest is set only in a full ACID table.
	shared_ptr<const AcidSnapshot> snapshot;
	shared_ptr<const AcidDeletes> deletes;
	//! For a file that may be a plain one, from before the table was transactional or from LOAD DATA. Its rows are
	//! numbered on from those of the earlier files in its bucket.
	struct Original {
		int64_t write_id;
		//! Nothing if its name tells no bucket.
		optional<int64_t> bucket_property;
		shared_ptr<const vector<string>> bucket_files;
	};
	optional<Original> original;
};

inline constexpr FieldId ACID_ROW_ID = 2147483000;

class HiveTable : public LakeTable {
public:
	HiveTable(HiveDefinition definition, shared_ptr<const HiveSource> source);

	ScanPlanning Plan(ScanContext &scan, const ScanRequest &request) const override;
	unique_ptr<RowCursor> Read(ScanContext &scan, const ScanRange &planned, const RowRequest &rows) const override;

	HiveDefinition definition;
	//! Without the partition columns.
	Field data_columns;
	const shared_ptr<const HiveSource> source;
};

//! Without hidden names. With `is_pinned`, a statement lists each folder once, so that its scans see the same files.
vector<FolderEntry> ListHiveFolder(ClientContext &context, const string &path, bool is_pinned);

//! Adds the ranges of one partition, as copies of `model`.
void PlanHivePartition(ClientContext &context, const string &location, const HiveRange &model, bool is_pinned,
                       ScanRanges &ranges);
void PlanHiveEntry(ClientContext &context, const string &location, const FolderEntry &entry, const HiveRange &model,
                   bool is_pinned, ScanRanges &ranges);
void PlanAcidPartition(ClientContext &context, const string &location, HiveRange model, bool is_insert_only,
                       ScanRanges &ranges);

//! The number of columns that wrap each row of a full ACID table.
inline constexpr int64_t ACID_EVENT_COLUMNS = 5;
//! The columns within the wrapper come after the wrapper's own.
unique_ptr<FileReader> OpenAcidFile(ClientContext &context, const AcidFile &file);
//! False for a plain file.
bool HoldsAcidEvents(const Field &schema);
unique_ptr<RowCursor> ReadAcidFile(ScanContext &scan, const HiveTable &table, const HiveRange &range,
                                   const RowRequest &rows);

//! `ATTACH 'thrift://…'`.
void RegisterHiveMetastore(ExtensionLoader &loader);

} // namespace keyjoin
