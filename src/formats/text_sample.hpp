#pragma once

#include "formats/file_format.hpp"
#include "formats/line_reader.hpp"

namespace keyjoin {

//! The first records of some JSON or CSV inputs, found by our readers and written again in the one form that DuckDB's
//! inference is sure to understand. So columns can be inferred from whatever can be read.
class TextSample {
public:
	static unique_ptr<TextSample> Of(ClientContext &context, FileFormat format);
	virtual ~TextSample() = default;

	//! `open` may be called more than once. NoInputYet ends the input.
	virtual void Add(const string &name, const std::function<ByteSource()> &open) = 0;
	bool HasRecords() const {
		return !text.empty();
	}
	//! Warns of a column that is left as text though its values look like numbers or dates. `name` is for messages.
	Columns InferColumns(const string &name) const;

protected:
	explicit TextSample(ClientContext &context) : context(context) {
	}

	virtual Columns Schema(const string &name) const = 0;
	void NoteValue(const string &column, string_view value);

	ClientContext &context;
	string text;

private:
	//! For each column that has values, whether all of them look so.
	unordered_map<string, bool> looks_typed;
};

} // namespace keyjoin
