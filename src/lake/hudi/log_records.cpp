#include "lake/files/avro_file.hpp"
#include "lake/files/reshape.hpp"
#include "lake/hudi/file_part.hpp"
#include "lake/hudi/log_blocks.hpp"

namespace keyjoin {

//! Bytes that follow their count.
static string_view TakeSizedBytes(string_view &rest) {
	const auto size = TakeBigEndian(rest, 4);
	if (size > rest.size()) {
		throw BadRecord("a log block is shorter than its records");
	}
	return std::exchange(rest, rest.substr(size)).substr(0, size);
}

namespace {

//! A version and a count, then each record after its size.
class AvroLogBlock : public AvroRecordReader {
public:
	AvroLogBlock(ClientContext &context, const HudiLogBlock &source)
	    : AvroRecordReader(context), content(source.ReadContent()), rest(content) {
		path = source.path;
		SetSchema(parsed.Add(source.schema));
		TakeBigEndian(rest, 4);
		unread_count = TakeBigEndian(rest, 4);
	}

private:
	optional<idx_t> NextBlock(AvroInput &input) override {
		if (unread_count == 0 && !rest.empty()) {
			throw BadRecord("more bytes follow a log block's records");
		}
		if (unread_count == 0) {
			return std::nullopt;
		}
		unread_count--;
		input = AvroInput(TakeSizedBytes(rest));
		return 1;
	}

	AvroSchema parsed;
	const string content;
	string_view rest;
	idx_t unread_count;
};

//! A version, then after its size an Avro array of (key, partition, ordering value).
class DeleteLogBlock : public RowCursor {
public:
	DeleteLogBlock(ClientContext &context, const HudiLogBlock &source, const HudiSchema &schema,
	               const vector<Field> &ordering)
	    : content(source.ReadContent()), schema(schema), ordering(ordering) {
		string_view rest = content;
		if (const auto version = TakeBigEndian(rest, 4); version != 3) {
			throw Unreadable(version < 3 ? "a delete block in Kryo's encoding, from before Hudi 0.14"
			                             : "a delete block of version " + to_string(version));
		}
		input = AvroInput(TakeSizedBytes(rest));
		auto types = TypesOf(ordering);
		types.insert(types.begin(), LogicalType::VARCHAR);
		chunk.Initialize(context, types);
	}

	optional_ptr<DataChunk> Next() override {
		chunk.Reset();
		idx_t count = 0;
		for (; count < STANDARD_VECTOR_SIZE && HasDelete(); count++, left_in_run--) {
			ReadDelete(count);
		}
		chunk.SetCardinality(count);
		return count == 0 ? nullptr : &chunk;
	}

private:
	//! The branches of the union that holds an ordering value. Each is a record of that one value.
	enum Wrapper : uint8_t { NONE, BOOL, INT, LONG, FLOAT, DOUBLE, BYTES, TEXT, DATE, DECIMAL, TIME, TIMESTAMP, LIST };

	bool HasDelete() {
		if (left_in_run == 0 && !input.AtEnd()) {
			const auto count = input.Long();
			left_in_run = count < 0 ? -static_cast<idx_t>(count) : static_cast<idx_t>(count);
			if (count < 0) {
				input.Long(); // the run's size
			}
			has_ended = count == 0;
		}
		if (has_ended != input.AtEnd()) {
			throw BadRecord("a delete block does not end with its deletes");
		}
		return !has_ended;
	}

	void ReadDelete(idx_t row) {
		if (input.Long() != 1) {
			throw BadRecord("a delete has no key");
		}
		const auto key = input.Text();
		FlatVector::GetData<string_t>(chunk.data[0])[row] = string_t(key.data(), static_cast<uint32_t>(key.size()));
		if (input.Long() != 0) {
			input.Bytes(); // the partition
		}
		const auto values = ReadOrdering();
		if (!ordering.empty() && !values.empty() && values.size() != ordering.size()) {
			throw Unreadable("a delete that is ordered by other fields than the table");
		}
		for (idx_t i = 0; i < ordering.size(); i++) {
			chunk.SetValue(i + 1, row, values.empty() ? Value() : AsColumn(values[i], ordering[i]));
		}
	}

	//! None for the default, which is the integer 0 whatever the column's type.
	vector<Value> ReadOrdering() {
		vector<Value> values;
		if (const auto wrapper = input.Long(); wrapper != LIST) {
			auto value = ReadWrapped(wrapper);
			if (wrapper != NONE && (wrapper != INT || value.GetValue<int64_t>() != 0)) {
				values.push_back(std::move(value));
			}
		} else if (input.Long() != 0) {
			input.ForEachElement([&] {
				// In a list, the last branch is a second kind of date.
				const auto element = input.Long();
				values.push_back(ReadWrapped(element == LIST ? int64_t {DATE} : element));
			});
		}
		return values;
	}

	Value ReadWrapped(int64_t wrapper) {
		static const std::array<AvroType, LIST> TYPES {{{AvroType::NOTHING},
		                                                {AvroType::BOOLEAN, LogicalType::BOOLEAN},
		                                                {AvroType::INTEGER, LogicalType::INTEGER},
		                                                {AvroType::INTEGER, LogicalType::BIGINT},
		                                                {AvroType::FLOAT, LogicalType::FLOAT},
		                                                {AvroType::DOUBLE, LogicalType::DOUBLE},
		                                                {AvroType::BYTES, LogicalType::BLOB},
		                                                {AvroType::STRING, LogicalType::VARCHAR},
		                                                {AvroType::INTEGER, LogicalType::DATE},
		                                                {AvroType::BYTES, LogicalType::DECIMAL(30, 15)},
		                                                {AvroType::INTEGER, LogicalType::TIME},
		                                                {AvroType::INTEGER, LogicalType::TIMESTAMP}}};
		if (wrapper < 0 || wrapper >= LIST) {
			throw BadRecord("a delete's ordering value has no known type");
		}
		return input.Read(TYPES[static_cast<idx_t>(wrapper)]);
	}

	//! Some writers give a date or a timestamp as the number that Avro stores for it.
	Value AsColumn(const Value &value, const Field &column) const {
		if (value.type().IsIntegral() && (IsTimestamp(column.type) || column.type.id() == LogicalTypeId::DATE)) {
			const hugeint_t unit = schema.in_milliseconds.contains(column.name) ? Interval::MICROS_PER_MSEC : 1;
			const auto number = Hugeint::Cast<int64_t>(unit * value.GetValue<int64_t>());
			if (column.type.id() == LogicalTypeId::DATE && !std::in_range<int32_t>(number)) {
				throw BadRecord("a delete's ordering value is no DATE");
			}
			return column.type.id() == LogicalTypeId::TIMESTAMP_TZ ? Value::TIMESTAMPTZ(timestamp_tz_t(number))
			                                                       : Value::Numeric(column.type, number);
		}
		if (!value.IsNull() && !CanConvert(value.type(), column.type)) {
			throw Unreadable("a delete that gives a " + value.type().ToString() + " for " + column.name);
		}
		Vector single(value);
		return Reshape(single, 1, Field::Of("", value.type()), column).GetValue(0);
	}

	const string content;
	const HudiSchema &schema;
	const vector<Field> ordering;
	AvroInput input {""};
	idx_t left_in_run = 0;
	bool has_ended = false;
	DataChunk chunk;
};

} // namespace

unique_ptr<FileReader> OpenLogRecords(ClientContext &context, const HudiLogBlock &block) {
	if (block.type == HudiLogBlock::HFILE) {
		throw Unreadable("a log block in the HFile format");
	}
	if (block.type == HudiLogBlock::PARQUET) {
		return OpenParquet(context, FilePartPath(block.path, block.content_offset, block.content_size));
	}
	return make_uniq<AvroLogBlock>(context, block);
}

unique_ptr<RowCursor> OpenLogDeletes(ClientContext &context, const HudiLogBlock &block, const HudiSchema &schema,
                                     const vector<Field> &ordering) {
	return make_uniq<DeleteLogBlock>(context, block, schema, ordering);
}

} // namespace keyjoin
