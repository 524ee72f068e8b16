"""The `.dclk` syntax: source text in, syntax trees and located diagnostics out."""
