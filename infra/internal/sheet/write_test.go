package sheet_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/sluiceq/sluice/infra/internal/sheet"
	"github.com/sluiceq/sluice/infra/test/kit"
)

// answer writes a file's rows with these answers, beside it, and gives the path.
func answer(t *testing.T, in, name, column string, answers ...string) string {
	t.Helper()
	out := filepath.Join(filepath.Dir(in), name)
	kit.Check(t, kit.Must(open(t, in, needs("text")).Output(out, column)).Write(func(sheet.Row) (cells [3]sheet.Cell, _ error) {
		cells[0].Text, cells[2], answers = answers[0], sheet.Cell{Text: "0.5", JSON: true}, answers[1:]
		return cells, nil
	}))
	return out
}

func contentOf(path string) string { return string(kit.Must(os.ReadFile(path))) }

func TestRowsComeBackAsTheyWere(t *testing.T) {
	const semicolons = "Title\n\nid;text;;\n007;\"a;\nb\";;\n\n=A1;'-tis;note\n"
	const lines = `{"text": "a", "n": 1.50, "deep": {"x": [1, null]}}` + "\n" + `{"n": null, "text": "=1+1", "tel": "+82 (10) 1"}`
	for _, c := range []struct{ in, text, out, want string }{
		{"in.csv", semicolons, "out.csv", "\ufeffid;text;;answer;error;cost_usd\n007;\"a;\nb\";;안녕;;0.5\n=A1;'-tis;note;2;;0.5\n"},
		{"in.csv", semicolons, "in.csv", "\ufeffTitle\n\nid;text;;answer;error;cost_usd\n007;\"a;\nb\";;안녕;;0.5\n=A1;'-tis;note;2;;0.5\n"},
		{"in.csv", "text\na, b\nc\n", "out.csv", "\ufefftext,answer,error,cost_usd\n\"a, b\",안녕,,0.5\nc,2,,0.5\n"},
		{"in.csv", "text,n\na,1\nb\n", "out.tsv", "\ufefftext\tn\tanswer\terror\tcost_usd\na\t1\t안녕\t\t0.5\nb\t\t2\t\t0.5\n"},
		{"in.csv", ",text,n,n\n0,a,007,\n1,b\n", "out.jsonl", `{"column_1":"0","text":"a","n":"007","n_4":"","answer":"안녕","error":null,"cost_usd":0.5}` + "\n" +
			`{"column_1":"1","text":"b","n":"","n_4":"","answer":"2","error":null,"cost_usd":0.5}` + "\n"},
		{"in.jsonl", lines, "out.jsonl", `{"text":"a","n":1.50,"deep":{"x":[1,null]},"answer":"안녕","error":null,"cost_usd":0.5}` + "\n" +
			`{"n":null,"text":"=1+1","tel":"+82 (10) 1","answer":"2","error":null,"cost_usd":0.5}` + "\n"},
		{"in.jsonl", lines, "out.csv", "\ufefftext,n,deep,tel,answer,error,cost_usd\na,1.50,\"{\"\"x\"\": [1, null]}\",,안녕,,0.5\n'=1+1,,,+82 (10) 1,2,,0.5\n"},
	} {
		if got := contentOf(answer(t, kit.TempFile(t, c.in, c.text), c.out, "answer", "안녕", "2")); got != c.want {
			t.Errorf("%q as %s is\n%q, want\n%q", c.text, c.out, got, c.want)
		}
	}
}

func TestNoAnswerBecomesAFormulaAndASecondRunSeesItsTrueText(t *testing.T) {
	answers := []string{"=1+1", "+cmd|x", "- a list", "@SUM(A1)", "\t =A1", "＝A1", "-1+A1", "'=quoted", "-3.5", "+7", "'tis", "007"}
	inCSV := []string{"'=1+1", "'+cmd|x", "'- a list", "'@SUM(A1)", "'\t =A1", "'＝A1", "'-1+A1", "''=quoted", "-3.5", "+7", "'tis", "007"}
	in := kit.TempFile(t, "in.csv", "text\n"+strings.Repeat("a\n", len(answers)))
	for _, first := range []string{"1.csv", "1.tsv", "1.xlsx", "1.jsonl"} {
		for _, second := range []string{"2.csv", "2.xlsx", "2.jsonl"} {
			out := answer(t, answer(t, in, first, "answer", answers...), second, "verdict", answers...)
			for _, column := range []string{"answer", "verdict"} {
				if _, cells := needed(t, open(t, out, needs(column))); !slices.Equal(cells, answers) {
					t.Errorf("after %s and %s, %s has %q", first, second, column, cells)
				}
			}
		}
		lines := strings.Split(strings.ReplaceAll(contentOf(filepath.Join(filepath.Dir(in), "2.csv")), `"`, ""), "\n")
		for i, want := range inCSV {
			if cells := strings.Split(lines[i+1], ","); cells[1] != want || cells[4] != want {
				t.Errorf("after %s, a CSV has %q for %q", first, lines[i+1], answers[i])
			}
		}
		book := kit.Must(excelize.OpenFile(filepath.Join(filepath.Dir(in), "2.xlsx")))
		for place, isText := range map[string]bool{"B2": true, "E2": true, "E10": false, "E13": true, "G2": false} {
			sort := kit.Must(book.GetCellType("Sheet1", place))
			if kit.Must(book.GetCellFormula("Sheet1", place)) != "" || isText != (sort == excelize.CellTypeInlineString || sort == excelize.CellTypeSharedString) {
				t.Errorf("after %s, %s is of type %d", first, place, sort)
			}
		}
	}
}

func TestWorkbookKeepsAllThatItHad(t *testing.T) {
	path := workbook(t, func(book *excelize.File) {
		kit.Check(t, book.SetCellFormula("Data", "D3", "Rates!A1*2"), book.SetColWidth("Data", "A", "A", 55))
	}, []any{"Data", []any{"Title"}, []any{"text", "sum"}, []any{"a"}, []any{}, []any{"b", 2, "aside"}}, []any{"Rates", []any{21}})
	book := kit.Must(excelize.OpenFile(answer(t, path, "book.xlsx", "answer", "one", "two")))
	want := [][]string{{"Title"}, {"text", "sum", "", "", "answer", "error", "cost_usd"}, {"a", "", "", "", "one", "", "0.5"}, nil, {"b", "2", "aside", "", "two", "", "0.5"}}
	if rows := kit.Must(book.GetRows("Data")); !slices.EqualFunc(rows, want, slices.Equal) {
		t.Errorf("it has %q", rows)
	}
	if sum := kit.Must(book.CalcCellValue("Data", "D3")); sum != "42" || kit.Must(book.GetColWidth("Data", "A")) != 55 {
		t.Errorf("its formula gives %q, or its width is lost", sum)
	}
}

func TestBadOutputIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	in := kit.TempFile(t, "in.csv", "text\n"+strings.Repeat("😀", 17_000))
	dir := filepath.Dir(in)
	kit.Check(t, os.Mkdir(filepath.Join(dir, "folder.csv"), 0o700))
	for name, says := range map[string]string{
		"none/out.csv": "out.csv cannot be written: no such file", "folder.csv": "is a directory", "out.pdf": "must end in", "out.xlsx": "row 2 has a cell that is too long",
	} {
		if _, err := open(t, in, needs("text")).Output(filepath.Join(dir, name), "answer"); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestInputIsReplacedOnlyByAWholeFileAndNotAfterAnEdit(t *testing.T) {
	in := kit.TempFile(t, "in.csv", "text\na\nb\n")
	link := filepath.Join(t.TempDir(), "link.csv")
	kit.Check(t, os.Symlink(in, link))
	output, cut := kit.Must(open(t, in, needs("text")).Output(link, "answer")), errors.New("cut")
	err := output.Write(func(row sheet.Row) ([3]sheet.Cell, error) { return [3]sheet.Cell{}, map[int]error{3: cut}[row.Number] })
	if files := kit.Must(os.ReadDir(filepath.Dir(in))); !errors.Is(err, cut) || contentOf(in) != "text\na\nb\n" || len(files) != 1 {
		t.Errorf("after %v, there are %v", err, files)
	}

	echo := func(row sheet.Row) ([3]sheet.Cell, error) { return [3]sheet.Cell{{Text: row.Text(0)}}, nil }
	const want = "\ufefftext,answer,error,cost_usd\na,a,,\nb,b,,\n"
	kit.Check(t, output.Write(echo))
	if contentOf(in) != want || kit.Must(os.Stat(in)).Mode() != 0o600 || kit.Must(os.Lstat(link)).Mode()&fs.ModeSymlink == 0 {
		t.Errorf("it has %q, or its mode or its link is lost", contentOf(in))
	}

	output = kit.Must(open(t, in, needs("text")).Output(in, "answer"))
	kit.Write(t, in, "edited")
	err = output.Write(echo)
	beside := kit.Must(filepath.Glob(in + ".answers-*.csv"))
	if err == nil || len(beside) != 1 || !strings.Contains(err.Error(), beside[0]) || contentOf(in) != "edited" || contentOf(beside[0]) != want {
		t.Errorf("an edit gives %v, and leaves %v", err, beside)
	}
}
