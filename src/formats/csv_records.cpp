#include "common/text.hpp"
#include "common/warning.hpp"
#include "formats/csv_fields.hpp"
#include "formats/record_reader.hpp"

namespace keyjoin {

namespace {
class CsvReader : public RecordReader {
public:
	CsvReader(ClientContext &context, LineReader lines, RecordFields fields, vector<string> declared,
	          string source_name)
	    : context(context), lines(std::move(lines)), fields(std::move(fields)), declared(std::move(declared)),
	      source_name(std::move(source_name)) {
	}

	optional<string_view> Next() override {
		if (header.empty() && !FindHeader()) {
			return std::nullopt;
		}
		auto record = NextRecord({&delimiter, 1});
		// Under a single column, an empty line is how a NULL is written.
		while (record && header.size() > 1 && IsBlank(*record)) {
			record = NextRecord({&delimiter, 1});
		}
		return record;
	}

	void Decode(string_view record, idx_t row) override {
		if (!IsValidUtf8(record)) {
			throw BadRecord("the text is not UTF-8");
		}
		auto &values = splitter.Split(record, delimiter);
		if (values.size() != header.size()) {
			throw BadRecord(
			    StringUtil::Format("it has %d fields, and the header has %d", values.size(), header.size()));
		}
		for (idx_t i = 0; i < fields.size(); i++) {
			auto &[text, was_quoted] = values[positions[i]];
			Vector &target = fields[i].second;
			const bool is_null = text.empty() && !(was_quoted && target.GetType() == LogicalType::VARCHAR);
			FlatVector::SetNull(target, row, is_null);
			if (!is_null && !ConvertText(context, text, target, row)) {
				ThrowMisfit(fields[i].first, QuoteIdentifier(text), target.GetType());
			}
		}
	}

	idx_t Line() const override {
		return record_line;
	}

private:
	static bool IsBlank(string_view record) {
		return record.find_first_not_of(' ') == string_view::npos;
	}

	optional<string_view> NextRecord(string_view delimiters) {
		record_line = lines.LinesRead() + 1;
		auto line = lines.Next();
		if (!line || line->find('"') == string_view::npos) {
			return line;
		}
		CsvQuoteTracker quotes(delimiters);
		for (joined_lines.clear(); line; line = lines.Next()) {
			joined_lines += *line;
			quotes.Feed(*line);
			if (!quotes.IsInsideQuotes()) {
				return joined_lines;
			}
			joined_lines += lines.Ending();
			if (joined_lines.size() > MAX_RECORD_BYTES) {
				break;
			}
		}
		// Whatever followed the stray quote would be lost with this record, so it is not one that can be set aside.
		throw BadRecord("a quoted field is never closed");
	}

	//! The header's size if it has no such column.
	idx_t PositionOf(const string &column) const {
		auto found = std::ranges::find(header, column);
		if (found == header.end()) {
			found = std::ranges::find_if(header, [&](auto &name) { return EqualsIgnoringCase(name, column); });
		}
		return static_cast<idx_t>(found - header.begin());
	}

	//! Takes `record` as the header, and returns the declared columns that it lacks.
	vector<string> TryHeader(string_view record) {
		header.clear();
		try {
			for (auto &field : splitter.Split(record, delimiter)) {
				header.emplace_back(Trimmed(field.text));
			}
		} catch (const BadRecord &) {
			return declared;
		}
		vector<string> missing;
		std::ranges::copy_if(declared, std::back_inserter(missing),
		                     [&](auto &column) { return PositionOf(column) == header.size(); });
		return missing;
	}

	//! False for a file without text.
	bool FindHeader() {
		static constexpr idx_t MAX_TITLE_LINES = 10;
		optional<vector<string>> fewest_missing;
		idx_t skipped = 0;
		idx_t likeliest_line = 1;
		for (auto record = NextRecord(CSV_DELIMITERS); record && skipped <= MAX_TITLE_LINES;
		     record = NextRecord(CSV_DELIMITERS)) {
			if (IsBlank(*record)) {
				continue;
			}
			for (auto candidate : CSV_DELIMITERS) {
				delimiter = candidate;
				auto missing = TryHeader(*record);
				if (missing.empty()) {
					AcceptHeader(skipped);
					return true;
				}
				if (!fewest_missing || missing.size() < fewest_missing->size()) {
					fewest_missing = std::move(missing);
					likeliest_line = record_line;
				}
			}
			skipped++;
		}
		header.clear();
		record_line = likeliest_line;
		if (fewest_missing) {
			throw BadRecord("a CSV file needs a header with every column, and this lacks " +
			                StringUtil::Join(*fewest_missing, ", "));
		}
		return false;
	}

	void AcceptHeader(idx_t skipped_lines) {
		for (auto &[name, target] : fields) {
			positions.push_back(PositionOf(name));
			if (std::ranges::count(header, header[positions.back()]) > 1) {
				throw BadRecord("the header has more than one column " + name);
			}
		}
		if (skipped_lines > 0) {
			WarnOnce(context,
			         source_name + ": the text above the header on line " + to_string(record_line) + " is skipped");
		}
	}

	ClientContext &context;
	LineReader lines;
	const RecordFields fields;
	const vector<string> declared;
	const string source_name;

	char delimiter = ',';
	vector<string> header;
	//! For each of `fields`, its place in the header.
	vector<idx_t> positions;
	idx_t record_line = 0;
	string joined_lines;
	CsvFields splitter;
};
} // namespace

unique_ptr<RecordReader> ReadCsv(ClientContext &context, LineReader lines, const RecordFields &fields,
                                 const vector<string> &declared, const string &source_name) {
	return make_uniq<CsvReader>(context, std::move(lines), fields, declared, source_name);
}

} // namespace keyjoin
