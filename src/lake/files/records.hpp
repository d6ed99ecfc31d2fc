#pragma once

#include "lake/files/file_reader.hpp"

// Manifests and other metadata files, record by record.
namespace keyjoin {

//! One value of a record, valid during the visit. A field that the file lacks is NULL, and so is any part of a NULL.
//! Asking for a value that is NULL or of another type throws BadRecord.
class Cell {
public:
	Cell(const Field &field, Vector &values, idx_t row) : field(&field), values(&values), row(row), name(field.name) {
	}

	//! False for NULL.
	explicit operator bool() const {
		return values && !FlatVector::IsNull(*values, row);
	}
	Cell operator[](string_view child_name) const;
	//! By id, or by name where the file has no ids.
	Cell Get(FieldId id, string_view child_name) const;
	//! Of a struct.
	Cell At(idx_t position) const;
	//! Of a list, or the entries of a map. None for NULL.
	idx_t ElementCount() const;
	Cell Element(idx_t position) const;
	vector<Cell> Elements() const;

	int64_t Integer() const;
	optional<int64_t> IntegerIfAny() const {
		return *this ? optional(Integer()) : std::nullopt;
	}
	//! An integer that cannot be negative.
	idx_t Count() const;
	string_view Bytes() const;
	string Text() const {
		return string(Bytes());
	}
	Value ToValue() const {
		return *this ? values->GetValue(row) : Value();
	}

private:
	explicit Cell(string_view absent_name) : name(absent_name) {
	}
	Cell ChildOrAbsent(optional_ptr<const Field> child, string_view child_name) const;
	bool Holds(PhysicalType type) const {
		return *this && field->type.InternalType() == type;
	}
	[[noreturn]] void ThrowMissing() const;

	const Field *field = nullptr;
	Vector *values = nullptr;
	idx_t row = 0;
	string_view name;
};

//! For an Avro or ORC file. Failures, those of `visit` too, become named errors about the file.
void ForEachRecord(FileReader &file, const std::function<void(const Cell &)> &visit);

} // namespace keyjoin
