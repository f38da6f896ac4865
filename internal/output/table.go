package output

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// Table is a table that both the terminal and a page can show. The first cell of each row names the row.
type Table struct {
	Title   string
	Columns []Column
	Rows    [][]Cell
	Caption string
}

// Column is a heading, and what kind of text stands under it.
type Column struct {
	Heading string
	// IsWords makes a page set the column to the left, and wrap it. The other columns hold figures, and are set to the right.
	IsWords bool
}

// Cell is a text, and how it is to stand out. The text alone must say the same to a reader who sees no colour.
type Cell struct {
	Text string
	// Status, if set, gives the cell its colour.
	Status results.Status
	// IsTrouble highlights the cell on a page.
	IsTrouble bool
}

// NewTable makes a table whose first column names the rows, and has no heading. The given columns follow it.
func NewTable(title string, columns ...[]Column) Table {
	return Table{Title: title, Columns: append(WordColumns(""), slices.Concat(columns...)...)}
}

// WordColumns makes a column of words for each heading.
func WordColumns(headings ...string) []Column {
	columns := FigureColumns(headings...)
	for i := range columns {
		columns[i].IsWords = true
	}
	return columns
}

// FigureColumns makes a column of figures for each heading.
func FigureColumns(headings ...string) []Column {
	columns := make([]Column, len(headings))
	for i, heading := range headings {
		columns[i].Heading = heading
	}
	return columns
}

// AddRow adds a row in which no cell stands out.
func (t *Table) AddRow(texts ...string) { t.Rows = append(t.Rows, plainCells(texts...)) }

func plainCells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

func statusCell(status results.Status) Cell { return Cell{Text: statusWord(status), Status: status} }

// Table prints rows of plain text under their headings.
func (s Screen) Table(headings []string, lines [][]string) {
	rows := [][]Cell{plainCells(headings...)}
	for _, texts := range lines {
		rows = append(rows, plainCells(texts...))
	}
	s.printRows(rows)
}

// printHeaded prints a table's rows under its headings, in capitals, and without its title.
func (s Screen) printHeaded(table Table) {
	var headings []Cell
	for _, column := range table.Columns {
		headings = append(headings, Cell{Text: strings.ToUpper(column.Heading)})
	}
	s.printRows(append([][]Cell{headings}, table.Rows...))
}

// printTables prints each table that has rows, with its title and its caption.
func (s Screen) printTables(tables ...Table) {
	wide := s
	wide.Width = max(s.Width, 120) // no figure may be cut
	for _, table := range tables {
		if len(table.Rows) == 0 {
			continue
		}
		var headings []Cell
		for _, column := range table.Columns {
			headings = append(headings, Cell{Text: column.Heading})
		}
		fmt.Fprintf(s.Out, "\n%s\n", strings.ToUpper(table.Title))
		wide.printRows(append([][]Cell{headings}, table.Rows...))
		s.paragraph(table.Caption)
	}
}

// printRows aligns the columns, and cuts the last to fit the screen.
func (s Screen) printRows(rows [][]Cell) {
	const leastForLast = 24
	widths := columnWidths(rows)
	for _, row := range rows {
		var line strings.Builder
		room := s.Width
		last := len(row) - 1
		for i, cell := range row[:last] {
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell.Text))
			line.WriteString(s.paint(cell.Status, cell.Text) + padding)
			room -= widths[i]
		}
		lastText := plaintext.Cut(row[last].Text, max(room, leastForLast))
		line.WriteString(s.paint(row[last].Status, lastText))
		fmt.Fprintln(s.Out, strings.TrimRight(line.String(), " "))
	}
}

// columnWidths gives the width of each column but the last, with the gap that follows it.
func columnWidths(rows [][]Cell) (widths []int) {
	const gap = 2
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(cell.Text)+gap)
		}
	}
	return widths
}

// dropColumn removes a column, and its cell from each row.
func (t *Table) dropColumn(column int) {
	t.Columns = slices.Delete(t.Columns, column, column+1)
	for i, row := range t.Rows {
		t.Rows[i] = slices.Delete(row, column, column+1)
	}
}
