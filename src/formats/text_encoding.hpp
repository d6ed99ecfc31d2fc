#pragma once

#include "formats/line_reader.hpp"

namespace keyjoin {

//! Why a record is bad. Nothing in a file tells one 8-bit encoding from another, so none is guessed.
inline constexpr const char *NOT_UTF8 =
    "the text is not UTF-8; save it as that, or convert it, as with iconv -f windows-1252 -t utf-8";

//! Undoes gzip or Zstandard, and then UTF-16, where the first bytes show them.
ByteSource AsUtf8(ByteSource source);
//! Whether AsUtf8 would leave text that starts like this as it is.
bool IsPlainText(string_view beginning);

} // namespace keyjoin
