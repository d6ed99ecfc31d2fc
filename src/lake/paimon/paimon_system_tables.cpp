#include "lake/paimon/paimon_table.hpp"
#include "lake/system_table.hpp"

namespace keyjoin {

static shared_ptr<const LakeTable> PaimonSnapshots(const shared_ptr<const PaimonTable> &table) {
	using enum LogicalTypeId;
	const Columns columns {{"snapshot_id", BIGINT},
	                       {"schema_id", BIGINT},
	                       {"commit_user", VARCHAR},
	                       {"commit_identifier", BIGINT},
	                       {"commit_kind", VARCHAR},
	                       {"commit_time", TIMESTAMP_TZ},
	                       {"base_manifest_list", VARCHAR},
	                       {"delta_manifest_list", VARCHAR},
	                       {"total_record_count", BIGINT},
	                       {"delta_record_count", BIGINT},
	                       {"watermark", BIGINT}};
	return SystemTable(table->name, columns, [table](ScanContext &scan) {
		return [table, &scan](ValueRows &rows) {
			auto &branch = *table->chosen.branch;
			for (auto id : branch.snapshot_ids) {
				const auto snapshot = branch.Snapshot(scan.client, id);
				rows.push_back({Value::BIGINT(snapshot.id), Value::BIGINT(snapshot.schema_id), snapshot.commit_user,
				                Value::BIGINT(snapshot.commit_identifier), snapshot.commit_kind,
				                InstantOfMillis(snapshot.time_ms), snapshot.base_manifest_list,
				                snapshot.delta_manifest_list, ValueOrNull(snapshot.total_record_count),
				                ValueOrNull(snapshot.delta_record_count), ValueOrNull(snapshot.watermark)});
			}
			return false;
		};
	});
}

static Value DescribeColumns(const PaimonSchema &schema, const BinaryLayout &layout,
                             const std::function<Value(idx_t)> &value_at) {
	vector<Value> names;
	vector<Value> values;
	for (idx_t i = 0; i < layout.size(); i++) {
		names.emplace_back(schema.row.Find(layout[i].id)->name);
		values.push_back(value_at(i).DefaultCastAs(LogicalType::VARCHAR));
	}
	return Value::MAP(LogicalType::VARCHAR, LogicalType::VARCHAR, std::move(names), std::move(values));
}

static vector<Value> DescribePaimonFile(ScanContext &scan, const PaimonVersion &version, const PaimonEntry &entry) {
	auto &schema = *version.schema;
	auto &deleted = entry.file.deletion_vector;
	return {DescribeColumns(schema, schema.partition,
	                        [&](idx_t i) { return entry.partition->constants->at(schema.partition[i].id); }),
	        Value::BIGINT(entry.bucket.number),
	        entry.file.path.Locate(scan, version),
	        entry.file.Format(),
	        Value::BIGINT(entry.file.schema_id),
	        Value::BIGINT(entry.level),
	        Value::UBIGINT(entry.row_count),
	        Value::UBIGINT(entry.size_bytes),
	        DescribeColumns(schema, schema.key, [&](idx_t i) { return entry.min_key[i]; }),
	        DescribeColumns(schema, schema.key, [&](idx_t i) { return entry.max_key[i]; }),
	        Value::BIGINT(entry.min_sequence_number),
	        Value::BIGINT(entry.max_sequence_number),
	        deleted ? ValueOrNull(deleted->row_count) : Value::BIGINT(0)};
}

static shared_ptr<const LakeTable> PaimonFiles(const shared_ptr<const PaimonTable> &table) {
	using enum LogicalTypeId;
	const Columns columns {{"partition", TextMapType()},    {"bucket", INTEGER},
	                       {"file_path", VARCHAR},          {"file_format", VARCHAR},
	                       {"schema_id", BIGINT},           {"level", INTEGER},
	                       {"record_count", BIGINT},        {"file_size_in_bytes", BIGINT},
	                       {"min_key", TextMapType()},      {"max_key", TextMapType()},
	                       {"min_sequence_number", BIGINT}, {"max_sequence_number", BIGINT},
	                       {"deleted_record_count", BIGINT}};
	return SystemTable(table->name, columns, [table](ScanContext &scan) {
		return [table, &scan](ValueRows &rows) {
			for (auto &entry : ListPaimonFiles(scan, table->chosen, {})) {
				rows.push_back(DescribePaimonFile(scan, table->chosen, entry));
			}
			return false;
		};
	});
}

shared_ptr<const LakeTable> PaimonSystemTable(const shared_ptr<const PaimonTable> &table,
                                              const TableLocation &location) {
	if (location.system_table != "snapshots" && location.system_table != "files") {
		location.ThrowNoSystemTable();
	}
	return location.system_table == "files" ? PaimonFiles(table) : PaimonSnapshots(table);
}

} // namespace keyjoin
