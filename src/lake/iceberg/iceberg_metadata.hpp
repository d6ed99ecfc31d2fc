#pragma once

#include "lake/iceberg/partition_spec.hpp"

namespace keyjoin {

struct IcebergSnapshot {
	int64_t id;
	optional<int64_t> parent_id;
	int64_t sequence_number;
	int64_t timestamp_ms;
	optional<int32_t> schema_id;
	string manifest_list;
	//! Version 1 may list them here instead.
	vector<string> manifests;
	std::map<string, string> summary;

	string Summary(const string &key) const {
		const auto found = summary.find(key);
		return found == summary.end() ? "" : found->second;
	}
};

//! One metadata file of a table.
struct IcebergMetadata {
	//! `path` is a table's folder or a metadata file. The table may have moved there from where it was written.
	static shared_ptr<const IcebergMetadata> Read(ClientContext &context, const string &path);
	//! `source` is for messages.
	static shared_ptr<IcebergMetadata> Parse(const Json &json, const string &source);

	optional_ptr<const IcebergSnapshot> FindSnapshot(int64_t id) const;
	//! Where a file that the metadata names is now.
	string Locate(const string &recorded_path) const;
	//! As `PathToField`, in `schema` or else in the latest one that has the id.
	vector<const Field *> PathInAnySchema(const Field &schema, FieldId id) const;

	string source;
	string uuid;
	string location;
	//! Where `location` is now, if that is known.
	string moved_to;
	std::map<int32_t, Field> schemas;
	int32_t current_schema_id = 0;
	std::map<int32_t, PartitionSpec> specs;
	int32_t default_spec_id = 0;
	optional<Field> name_mapping;
	vector<IcebergSnapshot> snapshots;
	optional<int64_t> current_snapshot_id;
	//! When each snapshot became the current one, in milliseconds.
	vector<pair<int64_t, int64_t>> history;

	struct Ref {
		int64_t snapshot_id;
		bool is_branch;
	};
	std::map<string, Ref> refs;
};

//! Writers record one path as `hdfs://host/t`, `file:/t` or `/t`, and as `s3://bucket/t` or `s3a://bucket/t`.
string ComparablePath(string_view path);

//! The metadata file that is current in a table's folder. Empty if there is none.
string FindIcebergMetadata(ClientContext &context, const string &folder);

} // namespace keyjoin
