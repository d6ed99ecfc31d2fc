#include "connectors/postgres/pg_table.hpp"

#include "common/text.hpp"

namespace keyjoin {

namespace {
struct PgScan : SqlScan {
	explicit PgScan(const PgTable &table) : table(table) {
	}
	const PgTable &table;
};

//! Builds the query for some of a request's keys. Keys and filter values are parameters, never SQL text.
class PgQuery {
public:
	PgQuery(const PgScan &scan, const LookupRequest &request, idx_t begin, idx_t end, bool server_stores_utf8)
	    : scan(scan), table(scan.table) {
		AddKeys(request, begin, end);
		table.AddFilters(scan, conditions, [&](idx_t column, const Value &value) {
			// Another encoding may lack a character of the value, which would fail the query.
			const bool is_text = value.type().id() == LogicalTypeId::VARCHAR;
			return is_text && !server_stores_utf8 ? std::nullopt : FilterValue(table.pg_columns[column], value);
		});
	}

	string Sql() const {
		return conditions.Query(scan);
	}
	vector<PgParameter> parameters;

private:
	string AddParameter(Oid type, string bytes) {
		parameters.push_back({type, std::move(bytes)});
		return "$" + to_string(parameters.size());
	}

	optional<string> FilterValue(const PgColumn &column, const Value &value) {
		Vector single(value);
		single.Flatten(1);
		string bytes;
		if (!EncodePgValue(single, 0, bytes)) {
			return std::nullopt;
		}
		const auto placeholder = AddParameter(static_cast<Oid>(column.key_type), std::move(bytes));
		return column.convert_key ? column.convert_key(placeholder) : placeholder;
	}

	void AddKeys(const LookupRequest &request, idx_t begin, idx_t end) {
		vector<string> columns;
		vector<string> arrays;
		vector<string> aliases;
		vector<string> values;
		const auto keys = table.ComparedKeys(scan, request, conditions);
		for (auto key : keys) {
			auto &column = table.pg_columns[scan.key_columns[key]];
			columns.push_back(table.sql_columns[scan.key_columns[key]].compare_sql);
			arrays.push_back(AddParameter(PgBuiltin(column.key_type).array_oid,
			                              EncodePgArray(request.keys.data[key], begin, end, column.key_type)));
			aliases.push_back("k" + to_string(key));
			values.push_back(column.convert_key ? column.convert_key(aliases.back()) : aliases.back());
		}
		if (keys.empty()) {
			return;
		}
		const auto key_rows = "SELECT " + StringUtil::Join(values, ", ") + " FROM unnest(" +
		                      StringUtil::Join(arrays, ", ") + ") AS keys(" + StringUtil::Join(aliases, ", ") + ")";
		if (keys.size() > 1 || !table.sql_columns[scan.key_columns[keys[0]]].is_indexed) {
			conditions.Add("(" + StringUtil::Join(columns, ", ") + ") IN (" + key_rows + ")");
		} else if (values != aliases) {
			conditions.Add(columns[0] + " = ANY(ARRAY(" + key_rows + "))");
		} else {
			// The subquery hides the array from the planner, which would otherwise estimate each element in turn,
			// and might choose to scan the table once for every request.
			const auto &type = PgBuiltin(table.pg_columns[scan.key_columns[keys[0]]].key_type);
			conditions.Add(columns[0] + " = ANY((SELECT " + arrays[0] + ")::" + type.sql_name + "[])");
		}
	}

	const PgScan &scan;
	const PgTable &table;
	SqlConditions conditions;
};
} // namespace

unique_ptr<LookupScan> PgTable::Plan(const LookupOffer &offer) const {
	static constexpr idx_t USUAL_KEYS_PER_INDEX_SCAN = 16384;
	static constexpr int64_t MAX_KEYS_PER_INDEX_SCAN = 131072;
	auto scan = make_uniq<PgScan>(*this);
	FillScan(*scan, offer);
	scan->max_parameter_rows = scan->reads_whole_table ? NumericLimits<int32_t>::Maximum() : MAX_KEYS_PER_INDEX_SCAN;
	scan->usual_parameter_rows = USUAL_KEYS_PER_INDEX_SCAN;
	return scan;
}

static void CheckResultTypes(const PgScan &scan, const PGresult &result) {
	for (int field = 0; field < NumericCast<int>(scan.read_columns.size()); field++) {
		const auto column = scan.read_columns[static_cast<idx_t>(field)];
		if (field >= PQnfields(&result) || PQftype(&result, field) != scan.table.pg_columns[column].result_type) {
			throw StoreError(StoreError::BAD_REPLY,
			                 "column " + scan.table.columns[column].name + " has changed its type since ATTACH");
		}
	}
}

static idx_t AddRows(const PgScan &scan, const PGresult &result, RowPages &rows) {
	CheckResultTypes(scan, result);
	const int row_count = PQntuples(&result);
	const int field_count = NumericCast<int>(scan.read_columns.size());
	idx_t byte_count = 0;
	for (int tuple = 0; tuple < row_count; tuple++) {
		const auto row = rows.AddRow();
		for (int field = 0; field < field_count; field++) {
			const auto column = scan.read_columns[static_cast<idx_t>(field)];
			auto &target = rows.Page().data[static_cast<idx_t>(field)];
			const auto size = static_cast<idx_t>(PQgetlength(&result, tuple, field));
			if (size == 0 && PQgetisnull(&result, tuple, field) == 1) {
				FlatVector::SetNull(target, row, true);
				continue;
			}
			try {
				DecodePgValue({PQgetvalue(&result, tuple, field), size}, scan.table.pg_columns[column].read_type,
				              target, row);
			} catch (const StoreError &error) {
				throw StoreError(error.kind, "in column " + scan.table.columns[column].name + ", " + error.what());
			}
			byte_count += size;
		}
	}
	return byte_count;
}

void PgReader::Fetch(const LookupRequest &request, RowPages &rows) {
	FetchKeys(request, 0, request.keys.size(), rows);
}

void PgReader::FetchKeys(const LookupRequest &request, idx_t begin, idx_t end, RowPages &rows) {
	static constexpr string_view UNTRANSLATABLE_CHARACTER = "22P05";
	auto &scan = static_cast<const PgScan &>(request.scan);
	const PgQuery query(scan, request, begin, end, connection.StoresUtf8());
	request.metrics.Add("source.queries", 1);
	try {
		connection.Query(query.Sql(), query.parameters, PgConnection::BINARY, request.deadline,
		                 [&](auto &result) { request.metrics.Add("source.bytes_read", AddRows(scan, result, rows)); });
	} catch (const PgQueryError &error) {
		if (error.sqlstate != UNTRANSLATABLE_CHARACTER || !error.is_about_parameter) {
			throw;
		}
		// A key with a character that the database's encoding lacks matches nothing. Halving isolates it.
		if (const auto middle = begin + (end - begin) / 2; middle > begin) {
			request.deadline.Renew();
			FetchKeys(request, begin, middle, rows);
			FetchKeys(request, middle, end, rows);
		}
	}
}

} // namespace keyjoin
