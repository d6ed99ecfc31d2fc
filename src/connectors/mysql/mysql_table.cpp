#include "connectors/mysql/mysql_table.hpp"

#include "common/text.hpp"
#include "connectors/mysql/mysql_values.hpp"

namespace keyjoin {
namespace {

struct MysqlScan : SqlScan {
	explicit MysqlScan(const MysqlTable &table) : table(table) {
	}
	const MysqlTable &table;
};

} // namespace

unique_ptr<LookupScan> MysqlTable::Plan(const LookupOffer &offer) const {
	// With more, MySQL's range optimizer runs out of its 8 MB, and scans the table.
	static constexpr int64_t VALUES_PER_INDEX_SCAN = 4096;
	auto scan = make_uniq<MysqlScan>(*this);
	FillScan(*scan, offer);
	std::erase_if(scan->filters, [](auto &filter) {
		return !std::ranges::all_of(filter.values, [](auto &value) { return MysqlParameter(value).has_value(); });
	});
	scan->max_parameter_rows = scan->reads_whole_table
	                               ? NumericLimits<int32_t>::Maximum()
	                               : VALUES_PER_INDEX_SCAN / std::max<int64_t>(std::ssize(scan->selected), 1);
	return scan;
}

static string MysqlQuery(const MysqlScan &scan, const LookupRequest &request, vector<MysqlValue> &parameters) {
	static constexpr idx_t MAX_PARAMETERS = 65535;
	auto &table = scan.table;
	const auto add_parameter = [&](idx_t column, const Value &value) -> optional<string> {
		auto parameter = MysqlParameter(value);
		if (!parameter) {
			return std::nullopt;
		}
		parameters.push_back(std::move(*parameter));
		return table.placeholders[column];
	};
	SqlConditions conditions;
	table.AddFilters(scan, conditions, add_parameter);
	const auto keys = table.ComparedKeys(scan, request, conditions);
	// More keys than fit only happen without an index, where the table is read whole either way.
	if (keys.empty() || parameters.size() + keys.size() * request.keys.size() > MAX_PARAMETERS) {
		return conditions.Query(scan);
	}
	vector<string> key_rows;
	for (idx_t row = 0; row < request.keys.size(); row++) {
		const auto count_before = parameters.size();
		const auto sql = JoinWith(keys, ", ", [&](idx_t key) {
			return add_parameter(scan.key_columns[key], request.keys.GetValue(key, row)).value_or("");
		});
		if (parameters.size() == count_before + keys.size()) {
			key_rows.push_back("(" + sql + ")");
		} else {
			parameters.resize(count_before);
		}
	}
	const auto columns =
	    JoinWith(keys, ", ", [&](idx_t key) { return table.sql_columns[scan.key_columns[key]].compare_sql; });
	conditions.Add(key_rows.empty() ? "false" : "(" + columns + ") IN (" + StringUtil::Join(key_rows, ", ") + ")");
	return conditions.Query(scan);
}

void MysqlReader::Fetch(const LookupRequest &request, RowPages &rows) {
	auto &scan = static_cast<const MysqlScan &>(request.scan);
	auto &schema = scan.read_schema;
	vector<MysqlValue> parameters;
	const auto sql = MysqlQuery(scan, request, parameters);
	vector<MysqlValue> values;
	for (auto &column : schema) {
		values.push_back(MysqlBufferFor(column.type));
	}
	const auto check_types = [&](std::span<const MYSQL_FIELD> fields) {
		for (idx_t i = 0; i < schema.size(); i++) {
			if (!FitsMysqlBuffer(fields[i], schema[i].type)) {
				throw StoreError(StoreError::BAD_REPLY,
				                 "column " + schema[i].name + " has changed its type since ATTACH");
			}
		}
	};
	request.metrics.Add("source.queries", 1);
	connection.Query(sql, parameters, values, request.deadline, check_types, [&] {
		const auto row = rows.AddRow();
		for (idx_t i = 0; i < schema.size(); i++) {
			if (!ReadMysqlValue(request.context, values[i], rows.Page().data[i], row)) {
				throw StoreError(StoreError::BAD_REPLY,
				                 "column " + schema[i].name + " holds a value that is no " + schema[i].type.ToString());
			}
		}
	});
}

} // namespace keyjoin
