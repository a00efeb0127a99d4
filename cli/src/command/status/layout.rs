//! Fits labelled lines and tables into a terminal.

use crate::terminal::safe;

/// The text of a line begins in this column, after its label.
const LABEL: &str = "            ";
const GAP: &str = "  ";

pub fn wrap(line: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width.max(2 * LABEL.len()))
        .subsequent_indent(LABEL)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&safe(line), options).into_iter().map(Into::into).collect()
}

pub struct Layout<'a> {
    /// So many columns are aligned left.
    pub words: usize,
    /// The columns to leave out, in turn, while the table is too wide. Then the first is cut short.
    pub spare: &'a [usize],
    pub width: usize,
}

/// A blank line and a table. Nothing without rows.
pub fn table<const N: usize>(
    header: [&str; N],
    Layout { words, spare, width }: Layout<'_>,
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows = [header.map(String::from)].into_iter().chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| safe(&cell).into_owned())).collect();
    if rows.len() == 1 {
        return Vec::new();
    }
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let mut columns: Vec<_> = (0..N).map(|column| (column, widest(column).unwrap_or(0))).collect();
    let excess = |columns: &[(usize, usize)]| {
        let total: usize = columns.iter().map(|(_, width)| width + GAP.len()).sum();
        (total - GAP.len()).saturating_sub(width)
    };
    for &unwanted in spare {
        if excess(&columns) > 0 {
            columns.retain(|&(column, _)| column != unwanted);
        }
    }
    columns[0].1 = columns[0].1.saturating_sub(excess(&columns)).max(header[0].len());

    let line = |row: &[String; N]| {
        let cells = columns.iter().map(|&(column, width)| match shortened(&row[column], width) {
            cell if column < words => format!("{cell:<width$}"),
            cell => format!("{cell:>width$}"),
        });
        cells.collect::<Vec<_>>().join(GAP)
    };
    [String::new()].into_iter().chain(rows.iter().map(line)).collect()
}

/// Loses its start, since the names of replicas differ at the end.
fn shortened(cell: &str, width: usize) -> String {
    match cell.chars().count().saturating_sub(width) {
        0 => cell.to_owned(),
        surplus => ['…'].into_iter().chain(cell.chars().skip(surplus + 1)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_table_loses_its_spare_columns_and_then_the_start_of_its_names() {
        let lines = |width| {
            let rows = [["weir-sensor-7d9c", "1", "22"].map(String::from)];
            table(["NAME", "A", "B"], Layout { words: 1, spare: &[1], width }, rows.into_iter())
        };
        assert_eq!(lines(23)[2], "weir-sensor-7d9c  1  22");
        assert_eq!(lines(22)[2], "weir-sensor-7d9c  22");
        assert_eq!(lines(10)[1..], ["NAME     B", "…-7d9c  22"]);
    }

    #[test]
    fn a_long_line_goes_on_under_its_text() {
        let line = "advice      add two more sensors";
        assert_eq!(wrap(line, 24), ["advice      add two more", "            sensors"]);
        assert_eq!(wrap(line, usize::MAX), [line]);
    }
}
