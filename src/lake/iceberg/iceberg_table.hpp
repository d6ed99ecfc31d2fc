#pragma once

#include "lake/iceberg/delete_index.hpp"
#include "lake/lake_format.hpp"

#include <set>

namespace keyjoin {

inline constexpr FieldId ICEBERG_FILE_ID = 2147483646;
inline constexpr FieldId ICEBERG_ROW_ID = 2147483540;
inline constexpr FieldId ICEBERG_LAST_UPDATED_ID = 2147483539;

struct IcebergRange : ScanRange {
	idx_t RetainedBytes() const override;

	//! As recorded.
	string path;
	string format;
	int64_t sequence_number = 0;
	optional<int64_t> first_row_id;
	IcebergDeletes deletes;
};

class IcebergTable : public LakeTable {
public:
	//! Takes the options that choose a version.
	IcebergTable(ClientContext &context, shared_ptr<const IcebergMetadata> metadata, const TableLocation &location,
	             Options &options);

	ScanPlanning Plan(ScanContext &scan, const ScanRequest &request) const override;
	unique_ptr<RowCursor> Read(ScanContext &scan, const ScanRange &planned, const RowRequest &rows) const override;

	//! With ids from the name mapping, if it has none of its own.
	unique_ptr<FileReader> OpenFile(ClientContext &context, const string &recorded_path, const string &format) const;

	const shared_ptr<const IcebergMetadata> metadata;
	string catalog;
	//! Its name in the catalog, where it is, and its UUID.
	string identity;
	//! Null for a table that has none yet.
	optional_ptr<const IcebergSnapshot> snapshot;
	optional<string> ref;
	int32_t schema_id;
	//! For an incremental read: the appends whose files are read.
	optional<std::set<int64_t>> appends;
	//! From the option `files`.
	optional<std::set<string>> file_scope;

private:
	void ChooseSnapshot(ClientContext &context, Options &options);
	void ChooseAppends(int64_t after_snapshot_id);
	const IcebergSnapshot &SnapshotWithId(int64_t id) const;
};

//! The table, or the system table that `location` names.
shared_ptr<const LakeTable> OpenIceberg(ClientContext &context, shared_ptr<const IcebergMetadata> metadata,
                                        const TableLocation &location, Options &options);

//! The positions that a position delete file or a deletion vector names, by data file.
TextMap<Positions> ReadPositionDeletes(ClientContext &context, const IcebergTable &table,
                                       const IcebergDeleteFile &file);

shared_ptr<const LakeTable> IcebergSystemTable(const shared_ptr<const IcebergTable> &table,
                                               const TableLocation &location);

//! `ATTACH 'rest+https://…'`.
void RegisterIcebergRest(ExtensionLoader &loader);

} // namespace keyjoin
