package sheet_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluiceq/sluice/infra/internal/sheet"
	"github.com/sluiceq/sluice/infra/test/kit"
)

func open(t *testing.T, path string, options sheet.Options) *sheet.Table {
	t.Helper()
	table, err := sheet.Open(path, options)
	kit.Check(t, err)
	t.Cleanup(table.Close)
	return table
}

// needed gives each row's number and its needed cells.
func needed(t *testing.T, table *sheet.Table) (numbers []int, cells []string) {
	t.Helper()
	for row, err := range table.Rows() {
		kit.Check(t, err)
		numbers = append(numbers, row.Number)
		for _, column := range table.Needed {
			cells = append(cells, row.Text(column))
		}
	}
	return numbers, cells
}

func needs(columns ...string) sheet.Options { return sheet.Options{Needs: columns} }

// workbook saves sheets, each as its name and then its rows.
func workbook(t *testing.T, edit func(*excelize.File), sheets ...[]any) string {
	book := excelize.NewFile()
	for i, rows := range sheets {
		name := rows[0].(string)
		if i == 0 {
			kit.Check(t, book.SetSheetName("Sheet1", name))
		}
		kit.Must(book.NewSheet(name))
		for number, row := range rows[1:] {
			cells := row.([]any)
			kit.Check(t, book.SetSheetRow(name, fmt.Sprint("A", number+1), &cells))
		}
	}
	if edit != nil {
		edit(book)
	}
	path := filepath.Join(t.TempDir(), "book.xlsx")
	kit.Check(t, book.SaveAs(path))
	return path
}

func TestFilesAsPeopleSaveThemGiveTheSameRows(t *testing.T) {
	const clean = "id,text\n007,\"a, b;\n\"\"c\"\"\"\n8,똠 5\" nail\n"
	want := []string{"007", "a, b;\n\"c\"", "8", "똠 5\" nail"}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	parted := func(by string) string { return with("id,", "id"+by, "007,", "007"+by, "8,", "8"+by) }
	for name, c := range map[string]struct {
		text, encoding string
		numbers        []int
	}{
		"clean.csv":           {text: clean},
		"CAPITALS.CSV":        {text: clean},
		"bom and crlf.csv":    {text: "\ufeff" + with("\n", "\r\n")},
		"old mac.csv":         {text: with("\n", "\r")},
		"no last end.csv":     {text: strings.TrimSuffix(clean, "\n")},
		"semicolons.csv":      {text: parted(";")},
		"tabs.csv":            {text: parted("\t")},
		"tabs.tsv":            {text: parted("\t")},
		"padded.csv":          {text: parted(", ")},
		"sep line.csv":        {text: "sep=;\r\n" + parted(";")},
		"other case.csv":      {text: with("id,text", "ID , Text\u00a0", "007,", "007, ")},
		"empty columns.csv":   {text: with("text\n", "text,,\n", "nail\n", "nail,,\n")},
		"empty rows.csv":      {text: with("8,", "\n , \n8,") + ",\n\n", numbers: []int{2, 5}},
		"title.csv":           {text: "Reviews, 2026\n\n" + clean, numbers: []int{4, 5}},
		"title as column.csv": {text: "Text;\n" + parted(";"), numbers: []int{3, 4}},
		"group names.csv":     {text: "Review,Review\n" + clean, numbers: []int{3, 4}},
		"cp949.csv":           {text: kit.Must(korean.EUCKR.NewEncoder().String(clean)), encoding: "CP949"},
		"bom wins.csv":        {text: "\ufeff" + clean, encoding: "cp949"},
		"unicode text.txt":    {text: kit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(parted("\t")))},
		"lines.jsonl":         {text: "\ufeff" + `{"id": "007", "text": "a, b;\n\"c\""}` + "\r\n\r\n" + `{"text": "\ub620 5\" nail", "more": null, "id": 8}`, numbers: []int{1, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			numbers, cells := needed(t, open(t, kit.TempFile(t, name, c.text), sheet.Options{Needs: []string{"id", "text"}, Encoding: c.encoding}))
			if c.numbers == nil {
				c.numbers = []int{2, 3}
			}
			if !slices.Equal(cells, want) || !slices.Equal(numbers, c.numbers) {
				t.Errorf("rows %v have %q", numbers, cells)
			}
		})
	}
}

func TestHeaderIsNeitherATitleNorARowOfData(t *testing.T) {
	for text, want := range map[string][]string{
		"text\nHello, world; again\ntext\n":  {"Hello, world; again", "text"},
		"My list\ntext\n\"a, b\"\n":          {"a, b"},
		"Text\n\nid,text\n1,a\n":             {"a"},
		"text,n\na,1\ntext,2,\n":             {"a", "text"},
		"Text,text\na,b\n":                   {"b"},
		"id;text\n1;a,text,b\n":              {"a,text,b"},
		",text\n0, padded \n":                {" padded "},
		"Made by,admin\n\nid,text\n1,a\n2\n": {"a", ""},
		"text,\na,b\nc,text\n":               {"a", "c"},
	} {
		if _, cells := needed(t, open(t, kit.TempFile(t, "in.csv", text), needs("text"))); !slices.Equal(cells, want) {
			t.Errorf("%q gives %q", text, cells)
		}
	}
	table := open(t, kit.TempFile(t, "in.csv", "id,type\n1,text\n2,image\n"), sheet.Options{Needs: []string{"text"}, HeaderRow: 2})
	if _, cells := needed(t, table); !slices.Equal(cells, []string{"image"}) {
		t.Errorf("below the header that was named are %q", cells)
	}
}

func TestFileThatCannotBeReadRightIsRefusedWithTheCause(t *testing.T) {
	cp949 := kit.Must(korean.EUCKR.NewEncoder().String("id,text\n1,\"a\nb\"\n2,안녕\n"))
	for _, c := range []struct {
		name, text string
		options    sheet.Options
		says       string
	}{
		{"a.csv", cp949, sheet.Options{}, "row 3 is not UTF-8: name the file's encoding, as in --encoding cp949"},
		{"a.csv", "text\n" + strings.Repeat("a\n", 50) + "caf\xe9\n", sheet.Options{}, "row 52 is not UTF-8"},
		{"a.jsonl", "{\"text\": \"caf\xe9\"}", sheet.Options{}, "--encoding"},
		{"a.csv", "t\x00e\x00x\x00t\x00\n\x00", sheet.Options{}, "--encoding"},
		{"a.csv", "text\ncaf\xe9\n", sheet.Options{Encoding: "cp949"}, "row 2 is not cp949"},
		{"a.csv", cp949, sheet.Options{Encoding: "korean-ish"}, "--encoding korean-ish is not known"},
		{"a.csv", "Title\n\nid;Body\n1;a\n", sheet.Options{}, `has no column "text". Its columns are "id", "Body"`},
		{"a.jsonl", `{"id": 1}` + "\n" + `{"body": 1}`, sheet.Options{}, `has no column "text". Its columns are "id", "body"`},
		{"a.csv", "id,type\n1,text\n2,image\n", sheet.Options{}, `Its columns are "id", "type". If the header is row 2 and not row 1, give --header-row 2`},
		{"a.csv", "text,text\na,b\n", sheet.Options{}, `has 2 columns named "text"`},
		{"a.csv", "id,text\n1,\"a\nb\"\n2,\"open\n3,c\n", sheet.Options{}, "row 3 has a cell that begins with a quote"},
		{"a.tsv", "id\ttext\n1\t\"Hi\" she said\n2\t\"b\"\n", sheet.Options{}, "row 2 has a cell that begins with a quote"},
		{"a.csv", "id,text\n1,Hello, world\n", sheet.Options{}, "row 2 has 3 cells, and the header 2"},
		{"a.csv", "", sheet.Options{}, "has no rows"},
		{"a.csv", "id,text\n,\n", sheet.Options{}, "has no rows"},
		{"a.csv", "text\na\nb\nc\n", sheet.Options{MaxRows: 2}, "more than 2 rows"},
		{"a.csv", "\ntext\na\n", sheet.Options{HeaderRow: 1}, "row 1 is empty"},
		{"a.csv", "text\na\n", sheet.Options{Sheet: "One"}, "has no sheets"},
		{"a.jsonl", `[{"text": "a"}]`, sheet.Options{}, "row 1 is not a JSON object"},
		{"a.jsonl", `{"text": "a"},`, sheet.Options{}, "row 1 goes on after its object"},
		{"a.jsonl", "\n" + `{"text": "a", "text": "b"}`, sheet.Options{}, "row 2 is not valid JSON"},
		{"a.xlsx", "text\na\n", sheet.Options{}, "is not an .xlsx workbook"},
		{"a.xls", "", sheet.Options{}, "must end in .csv, .tsv, .xlsx or .jsonl"},
	} {
		c.options.Needs = []string{"text"}
		if _, err := sheet.Open(kit.TempFile(t, c.name, c.text), c.options); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%q gives %v, want %q", c.text, err, c.says)
		}
	}
}

func TestWorkbookIsReadAsItShows(t *testing.T) {
	path := workbook(t, func(book *excelize.File) {
		kit.Check(t, book.SetSheetVisible("Old", false), book.SetRowVisible("Data", 6, false),
			book.SetCellStyle("Data", "A4", "A4", kit.Must(book.NewStyle(&excelize.Style{CustomNumFmt: new("000")}))),
			book.SetCellStyle("Data", "B4", "B4", kit.Must(book.NewStyle(&excelize.Style{NumFmt: 14}))))
	},
		[]any{"Read me", []any{"Notes"}},
		[]any{"Old", []any{"id", "day"}, []any{"hidden"}},
		[]any{"Data", []any{"Orders"}, []any{}, []any{"ID", "Day"}, []any{7, 45293}, []any{}, []any{8801234567890, 0.1 + 0.2, "a note"}},
	)
	table := open(t, path, needs("id", "day"))
	if numbers, cells := needed(t, table); !slices.Equal(cells, []string{"007", "2024-01-02", "8801234567890", "0.3"}) || !slices.Equal(numbers, []int{4, 6}) || table.Sheet != "Data" || table.Hidden != 1 {
		t.Errorf("rows %v of %s, %d of them hidden, have %q", numbers, table.Sheet, table.Hidden, cells)
	}
	if _, cells := needed(t, open(t, path, sheet.Options{Needs: []string{"id"}, Sheet: "old"})); !slices.Equal(cells, []string{"hidden"}) {
		t.Errorf("the sheet that was named has %q", cells)
	}
	if _, err := sheet.Open(path, sheet.Options{Sheet: "New"}); err == nil || !strings.Contains(err.Error(), `Its sheets are "Read me", "Old", "Data"`) {
		t.Errorf("got %v", err)
	}
}
