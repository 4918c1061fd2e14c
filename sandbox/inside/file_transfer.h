// Inside a sandbox: work on files by way of the standard streams, with no more rights than a
// command has. The kinds of `Command`, with their arguments:
//
//   read_file PATH
//   write_file PATH MARK   unless the input ends with MARK, it was cut short and nothing is written
//   write_file PATH MARK N the same, with the N bytes that the file should hold before MARK. If it
//                          holds others, it is left alone and the output is "changed"
//   list PATH DEPTH        writes each `FileEntry` below PATH or, for a depth of 0, that of PATH
//   remove PATH [all]
//   rename FROM TO
//   read_folder PATH       writes a tar archive
//   write_folder PATH      unpacks one, unless the input is empty
//   scan                   see sandbox/inside/scan.h
#pragma once

#include "sandbox/spec/spec.h"

namespace keymoat::inline sandbox {

// Gives the exit status: 0, or an errno with a message on standard error.
int transfer_file(const Command& command);

}  // namespace keymoat::inline sandbox
