//! The summary as an SVG chart: a panel of bars for each case.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::summary::{Summary, counted, show_rate};

const COLUMNS: usize = 3;
const PANEL_WIDTH: i32 = 380;
const MARGIN: i32 = 20;
/// Where in a panel the bars start, and how long the longest is.
const AXIS: i32 = 76;
const LONGEST_BAR: f64 = 150.0;
const BAR: i32 = 20;
const GAP: i32 = 12;
const TITLE: i32 = 72;
const LINE: i32 = 22;
const INK: RGBColor = RGBColor(31, 35, 40);
/// Tempo's colour and the baseline's.
const COLOURS: [RGBColor; 2] = [RGBColor(9, 105, 218), RGBColor(140, 149, 159)];

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn draw(summaries: &[Summary], caption: &[String]) -> Result<String> {
    let width = COLUMNS as i32 * PANEL_WIDTH + MARGIN;
    let height = summaries.chunks(COLUMNS).map(shelf_height).sum::<i32>()
        + caption.len() as i32 * LINE
        + MARGIN;
    let mut svg = String::new();
    {
        let canvas =
            SVGBackend::with_string(&mut svg, (width as u32, height as u32)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let mut top = 0;
        for shelf in summaries.chunks(COLUMNS) {
            for (column, summary) in (0..).zip(shelf) {
                draw_panel(&canvas.margin(top, 0, MARGIN + column * PANEL_WIDTH, 0), summary)?;
            }
            top += shelf_height(shelf);
        }
        for (line, text) in (1..).zip(caption) {
            write(&canvas, text, (MARGIN, top + line * LINE), 16)?;
        }
        canvas.present()?;
    }
    Ok(svg)
}

/// The height of panels that stand side by side.
fn shelf_height(shelf: &[Summary]) -> i32 {
    let height = |summary: &Summary| -> i32 {
        summary.rows.iter().map(|row| row.rates.len() as i32 * BAR + GAP).sum()
    };
    TITLE + shelf.iter().map(height).max().unwrap_or(0)
}

fn draw_panel(panel: &Canvas, Summary { case, rows }: &Summary) -> Result<()> {
    write(panel, &format!("{}: {} a second", case.part, case.steps), (0, 28), 20)?;
    write(panel, &case.workload, (0, 28 + LINE), 16)?;
    let largest = rows.iter().flat_map(|row| &row.rates).copied().fold(f64::MIN_POSITIVE, f64::max);
    let mut y = TITLE;
    for row in rows {
        let middle = y + row.rates.len() as i32 * BAR / 2;
        write(panel, &counted(row.threads, "thread"), (0, middle), 16)?;
        for ((contender, &rate), colour) in case.contenders.iter().zip(&row.rates).zip(COLOURS) {
            let end = AXIS + (rate / largest * LONGEST_BAR).ceil() as i32;
            panel.draw(&Rectangle::new([(AXIS, y + 1), (end, y + BAR - 1)], colour.filled()))?;
            let label = match row.lead {
                Some(_) => format!("{} {}", contender.name, show_rate(rate)),
                None if row.threads == 1 => show_rate(rate),
                None => format!("{} ({:.2}x)", show_rate(rate), row.speed_up),
            };
            write(panel, &label, (end + 8, y + BAR / 2), 16)?;
            y += BAR;
        }
        y += GAP;
    }
    Ok(())
}

fn write(canvas: &Canvas, text: &str, at: (i32, i32), size: u32) -> Result<()> {
    let anchor = Pos::new(HPos::Left, VPos::Center);
    Ok(canvas.draw_text(text, &("sans-serif", size).into_font().color(&INK).pos(anchor), at)?)
}
