#include "formats/avro_rows.hpp"

#include "common/text.hpp"
#include "duckdb/common/types/decimal.hpp"
#include "duckdb/common/types/uuid.hpp"
#include "formats/text_values.hpp"

namespace keyjoin {
namespace {

//! The unread part of a record.
class AvroInput {
public:
	explicit AvroInput(string_view bytes) : rest(bytes) {
	}

	bool AtEnd() const {
		return rest.empty();
	}

	string_view Text() {
		const auto text = Bytes(static_cast<idx_t>(Long()));
		if (!IsValidUtf8(text)) {
			throw BadRecord("an Avro string is not UTF-8");
		}
		return text;
	}

	//! Reads which branch of a union follows.
	const AvroType &Branch(const AvroType &type) {
		const auto *branch = &type;
		while (branch->kind == AvroType::UNION) {
			branch = Pick(branch->children);
		}
		return *branch;
	}

	Value Read(const AvroType &type) {
		switch (type.kind) {
		case AvroType::NOTHING:
			return Value(type.type);
		case AvroType::BOOLEAN:
			return Value::BOOLEAN(Bytes(1)[0] != 0);
		case AvroType::INTEGER:
			return ReadInteger(type);
		case AvroType::FLOAT:
			return Value::FLOAT(Load<float>(const_data_ptr_cast(Bytes(sizeof(float)).data())));
		case AvroType::DOUBLE:
			return Value::DOUBLE(Load<double>(const_data_ptr_cast(Bytes(sizeof(double)).data())));
		case AvroType::BYTES:
			return FromBytes(Bytes(static_cast<idx_t>(Long())), type.type);
		case AvroType::FIXED:
			return FromBytes(Bytes(type.byte_count), type.type);
		case AvroType::STRING:
			return Value(string(Text())).DefaultCastAs(type.type);
		case AvroType::ENUM:
			return {Pick(type.names)};
		case AvroType::UNION:
			return Read(Branch(type)).DefaultCastAs(type.type);
		case AvroType::RECORD: {
			vector<Value> fields;
			for (const auto *field : type.children) {
				fields.push_back(Read(*field));
			}
			return Value::STRUCT(type.type, std::move(fields));
		}
		default:
			return ReadElements(type);
		}
	}

private:
	string_view Bytes(idx_t count) {
		if (count > rest.size()) {
			throw BadRecord("the Avro data is cut short, or does not fit its schema");
		}
		return std::exchange(rest, rest.substr(count)).substr(0, count);
	}

	//! Seven bits a byte, in zigzag order.
	int64_t Long() {
		uint64_t bits = 0;
		for (unsigned shift = 0; shift < 64; shift += 7) {
			const auto byte = static_cast<uint8_t>(Bytes(1)[0]);
			bits |= uint64_t {byte & 0x7FU} << shift;
			if (byte < 0x80) {
				return static_cast<int64_t>(bits >> 1) ^ -static_cast<int64_t>(bits & 1);
			}
		}
		throw BadRecord("an Avro number is too long");
	}

	template <class T>
	const T &Pick(const vector<T> &choices) {
		const auto index = static_cast<idx_t>(Long());
		if (index >= choices.size()) {
			throw BadRecord("an Avro union or enum has no such branch");
		}
		return choices[index];
	}

	Value ReadInteger(const AvroType &avro) {
		const auto type = avro.type.id();
		int64_t number = 0;
		if (__builtin_mul_overflow(Long(), avro.multiplier, &number) ||
		    (avro.type.InternalType() == PhysicalType::INT32 && !std::in_range<int32_t>(number)) ||
		    (type == LogicalTypeId::TIME && (number < 0 || number > Interval::MICROS_PER_DAY))) {
			throw BadRecord("an Avro number is no " + avro.type.ToString());
		}
		return type == LogicalTypeId::TIMESTAMP_TZ ? Value::TIMESTAMPTZ(timestamp_tz_t(number))
		                                           : Value::Numeric(avro.type, number);
	}

	static Value FromBytes(string_view bytes, const LogicalType &type) {
		const auto *data = const_data_ptr_cast(bytes.data());
		if (type.id() != LogicalTypeId::DECIMAL) {
			return type.id() == LogicalTypeId::UUID ? Value::UUID(UUID::FromBlob(data))
			                                        : Value::BLOB(data, bytes.size());
		}
		// Big-endian two's complement.
		__int128 number = !bytes.empty() && data[0] >= 0x80 ? -1 : 0;
		bool overflows = false;
		for (auto byte : bytes) {
			overflows |= __builtin_mul_overflow(number, 256, &number);
			number |= static_cast<uint8_t>(byte);
		}
		const hugeint_t unscaled(static_cast<int64_t>(number >> 64), static_cast<uint64_t>(number));
		const auto width = DecimalType::GetWidth(type);
		if (overflows || unscaled >= Hugeint::POWERS_OF_TEN[width] || unscaled <= -Hugeint::POWERS_OF_TEN[width]) {
			throw BadRecord("an Avro decimal is no " + type.ToString());
		}
		const auto scale = DecimalType::GetScale(type);
		return width > Decimal::MAX_WIDTH_INT64 ? Value::DECIMAL(unscaled, width, scale)
		                                        : Value::DECIMAL(static_cast<int64_t>(number), width, scale);
	}

	Value ReadElements(const AvroType &type) {
		vector<Value> keys;
		vector<Value> elements;
		for (auto count = Long(); count != 0; count = Long()) {
			if (count < 0) {
				Long(); // the block's size
			}
			for (; count != 0; count += count < 0 ? 1 : -1) {
				if (elements_left-- == 0) {
					throw BadRecord("an Avro array has more elements than the record has bytes");
				}
				if (type.kind == AvroType::MAP) {
					keys.emplace_back(string(Text()));
				}
				elements.push_back(Read(*type.children[0]));
			}
		}
		auto &element_type = type.children[0]->type;
		return type.kind == AvroType::MAP
		           ? Value::MAP(LogicalType::VARCHAR, element_type, std::move(keys), std::move(elements))
		           : Value::LIST(element_type, std::move(elements));
	}

	string_view rest;
	//! Nulls take no bytes, so a damaged count could otherwise ask for any amount of memory.
	idx_t elements_left = rest.size() + 65536;
};

} // namespace

AvroRowDecoder::AvroRowDecoder(ClientContext &context, const AvroType &writer, const RecordFields &fields)
    : context(context), writer(writer), targets(writer.children.size()) {
	if (writer.kind != AvroType::RECORD) {
		throw BadRecord("the Avro schema is not that of a record");
	}
	for (auto &wanted : fields) {
		const string &name = wanted.first;
		auto found = std::ranges::find(writer.names, name);
		if (found == writer.names.end()) {
			found = std::ranges::find_if(writer.names, [&](auto &field) { return EqualsIgnoringCase(field, name); });
		}
		(found == writer.names.end() ? unwritten.emplace_back()
		                             : targets[static_cast<idx_t>(found - writer.names.begin())]) =
		    &wanted.second.get();
	}
}

void AvroRowDecoder::Assign(const Value &value, idx_t field, idx_t row) {
	auto &target = *targets[field];
	auto &type = target.GetType();
	if (value.type() == type || value.IsNull()) {
		return target.SetValue(row, value.IsNull() ? Value(type) : value);
	}
	// A cast would round 1.5 to a whole number, and guess at a date.
	const bool is_read_as_text =
	    type.IsIntegral() || (value.type().id() == LogicalTypeId::VARCHAR && type.IsTemporal());
	FlatVector::Validity(target).SetValid(row);
	if (const auto converted = is_read_as_text ? std::nullopt : TryCastValue(context, value, type)) {
		target.SetValue(row, *converted);
	} else if (!is_read_as_text || !ConvertText(context, value.ToString(), target, row)) {
		ThrowMisfit(writer.names[field], value.ToString(), type);
	}
}

void AvroRowDecoder::Decode(string_view bytes, idx_t row) {
	AvroInput input(bytes);
	try {
		for (idx_t field = 0; field < targets.size(); field++) {
			auto &type = input.Branch(*writer.children[field]);
			auto *target = targets[field];
			if (target && type.kind == AvroType::STRING && target->GetType() == LogicalType::VARCHAR) {
				FlatVector::Validity(*target).SetValid(row);
				ConvertText(context, input.Text(), *target, row);
			} else if (const auto value = input.Read(type); target) {
				Assign(value, field, row);
			}
		}
	} catch (const Exception &error) {
		throw BadRecord(ErrorData(error).RawMessage());
	}
	if (!input.AtEnd()) {
		throw BadRecord("more bytes follow the Avro record");
	}
	for (auto *target : unwritten) {
		FlatVector::SetNull(*target, row, true);
	}
}

} // namespace keyjoin
