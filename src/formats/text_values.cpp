#include "formats/text_values.hpp"

#include "common/text.hpp"
#include "duckdb/common/operator/cast_operators.hpp"
#include "duckdb/common/operator/decimal_cast_operators.hpp"
#include "duckdb/common/types/timestamp.hpp"
#include "duckdb/common/types/uuid.hpp"

#include <charconv>
#include <cmath>

namespace keyjoin {

void ThrowMisfit(const string &column, string_view text, const LogicalType &type) {
	const auto *advice = type.IsTemporal() ? "; dates are read year first, as in 2026-12-31" : "";
	throw BadRecord("column " + column + " holds " + Excerpt(text) + ", which is no " + type.ToString() + advice);
}

template <class T>
static T &CellOf(Vector &vector, idx_t row) {
	return reinterpret_cast<T *>(vector.GetData())[row];
}

static string_t AsString(string_view text) {
	return {text.data(), NumericCast<uint32_t>(text.size())};
}

template <class T>
static bool ConvertInteger(string_view text, T &result) {
	if constexpr (std::is_integral_v<T>) {
		const auto [end, error] = std::from_chars(text.begin(), text.end(), result);
		if (error == std::errc() && end == text.end()) {
			return true;
		}
	}
	// Other spellings of whole numbers, such as +7, 7.0 and 7e2.
	double number = 0;
	const auto fraction = text.substr(std::min(text.find('.'), text.size()));
	const bool has_exponent = text.find_first_of("eE") != string_view::npos;
	const bool is_whole = has_exponent ? TryCast::Operation(AsString(text), number) && std::trunc(number) == number
	                                   : fraction.find_first_of("123456789") == string_view::npos;
	return is_whole && TryCast::Operation(AsString(text), result);
}

template <class T>
static bool ConvertDecimal(string_view text, Vector &target, idx_t row) {
	string error;
	CastParameters parameters(false, &error);
	return TryCastToDecimal::Operation(AsString(text), CellOf<T>(target, row), parameters,
	                                   DecimalType::GetWidth(target.GetType()),
	                                   DecimalType::GetScale(target.GetType()));
}

//! CAST reads 01/02/24 as the year 1.
static bool StartsWithShortYear(string_view text) {
	const auto digits = Trimmed(text).find_first_not_of("0123456789");
	return digits > 0 && digits < 4;
}

static bool ConvertByCast(ClientContext &context, string_view text, Vector &target, idx_t row) {
	Value converted;
	string error;
	if (!Value(string(text)).TryCastAs(context, target.GetType(), converted, &error)) {
		return false;
	}
	target.SetValue(row, converted);
	return true;
}

static bool ConvertTimestamp(ClientContext &context, string_view text, Vector &target, idx_t row) {
	if (StartsWithShortYear(text)) {
		return false;
	}
	const auto type = target.GetType().id();
	if (type == LogicalTypeId::DATE) {
		return TryCast::Operation(AsString(text), CellOf<date_t>(target, row));
	}
	bool has_offset = false;
	string_t zone_name(nullptr, 0);
	const bool is_plain =
	    (type == LogicalTypeId::TIMESTAMP || type == LogicalTypeId::TIMESTAMP_TZ) &&
	    Timestamp::TryConvertTimestampTZ(text.data(), text.size(), CellOf<timestamp_t>(target, row), true, has_offset,
	                                     zone_name) == TimestampCastResult::SUCCESS &&
	    zone_name.Empty();
	// An instant without an offset is in the session's time zone, which only the full cast knows.
	return (is_plain && (has_offset || type == LogicalTypeId::TIMESTAMP)) || ConvertByCast(context, text, target, row);
}

bool ConvertText(ClientContext &context, string_view text, Vector &target, idx_t row) {
	auto &type = target.GetType();
	switch (type.id()) {
	case LogicalTypeId::VARCHAR:
		if (type.IsJSONType()) {
			return ConvertByCast(context, text, target, row);
		}
		CellOf<string_t>(target, row) = StringVector::AddStringOrBlob(target, AsString(text));
		return true;
	case LogicalTypeId::BOOLEAN:
		return TryCast::Operation(AsString(Trimmed(text)), CellOf<bool>(target, row));
	case LogicalTypeId::TINYINT:
		return ConvertInteger(text, CellOf<int8_t>(target, row));
	case LogicalTypeId::SMALLINT:
		return ConvertInteger(text, CellOf<int16_t>(target, row));
	case LogicalTypeId::INTEGER:
		return ConvertInteger(text, CellOf<int32_t>(target, row));
	case LogicalTypeId::BIGINT:
		return ConvertInteger(text, CellOf<int64_t>(target, row));
	case LogicalTypeId::HUGEINT:
		return ConvertInteger(text, CellOf<hugeint_t>(target, row));
	case LogicalTypeId::UTINYINT:
		return ConvertInteger(text, CellOf<uint8_t>(target, row));
	case LogicalTypeId::USMALLINT:
		return ConvertInteger(text, CellOf<uint16_t>(target, row));
	case LogicalTypeId::UINTEGER:
		return ConvertInteger(text, CellOf<uint32_t>(target, row));
	case LogicalTypeId::UBIGINT:
		return ConvertInteger(text, CellOf<uint64_t>(target, row));
	case LogicalTypeId::UHUGEINT:
		return ConvertInteger(text, CellOf<uhugeint_t>(target, row));
	case LogicalTypeId::FLOAT:
		return TryCast::Operation(AsString(text), CellOf<float>(target, row));
	case LogicalTypeId::DOUBLE:
		return TryCast::Operation(AsString(text), CellOf<double>(target, row));
	case LogicalTypeId::DECIMAL:
		switch (type.InternalType()) {
		case PhysicalType::INT16:
			return ConvertDecimal<int16_t>(text, target, row);
		case PhysicalType::INT32:
			return ConvertDecimal<int32_t>(text, target, row);
		case PhysicalType::INT64:
			return ConvertDecimal<int64_t>(text, target, row);
		default:
			return ConvertDecimal<hugeint_t>(text, target, row);
		}
	case LogicalTypeId::UUID:
		return UUID::FromCString(text.data(), text.size(), CellOf<hugeint_t>(target, row));
	case LogicalTypeId::DATE:
	case LogicalTypeId::TIMESTAMP:
	case LogicalTypeId::TIMESTAMP_TZ:
	case LogicalTypeId::TIMESTAMP_SEC:
	case LogicalTypeId::TIMESTAMP_MS:
	case LogicalTypeId::TIMESTAMP_NS:
		return ConvertTimestamp(context, text, target, row);
	default:
		return ConvertByCast(context, text, target, row);
	}
}

} // namespace keyjoin
