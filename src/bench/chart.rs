//! Scores as an SVG chart: a panel of bars for each metric.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::scenario::Metric;
use super::score::{Row, Score};

const WIDTH: i32 = 960;
const MARGIN: i32 = 20;
/// Where the bars start, and how long the longest is.
const AXIS: i32 = 480;
const LONGEST_BAR: f64 = 290.0;
const BAR: i32 = 20;
const GAP: i32 = 14;
const TITLE: i32 = 48;
const INK: RGBColor = RGBColor(31, 35, 40);
/// The server's colour and its rival's.
const COLOURS: [RGBColor; 2] = [RGBColor(9, 105, 218), RGBColor(140, 149, 159)];

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

struct Panel<'a> {
    metric: Metric,
    rows: Vec<(&'a Score, &'a Row)>,
}

pub fn draw(scores: &[&Score], caption: &str) -> Result<String> {
    let mut panels: Vec<Panel> = Vec::new();
    for (score, row) in
        scores.iter().flat_map(|&score| score.rows.iter().map(move |row| (score, row)))
    {
        match panels.iter_mut().find(|panel| panel.metric == row.metric) {
            Some(panel) => panel.rows.push((score, row)),
            None => panels.push(Panel { metric: row.metric, rows: vec![(score, row)] }),
        }
    }
    let height = panels.iter().map(Panel::height).sum::<i32>() + 2 * MARGIN;
    let mut svg = String::new();
    {
        let canvas =
            SVGBackend::with_string(&mut svg, (WIDTH as u32, height as u32)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let mut top = 0;
        for panel in &panels {
            panel.draw(&canvas, top)?;
            top += panel.height();
        }
        write(&canvas, caption, (MARGIN, top + MARGIN), 15, HPos::Left)?;
        canvas.present()?;
    }
    Ok(svg)
}

impl Panel<'_> {
    fn height(&self) -> i32 {
        TITLE
            + self
                .rows
                .iter()
                .map(|(score, row)| bars(score, row).len() as i32 * BAR + GAP)
                .sum::<i32>()
    }

    fn draw(&self, canvas: &Canvas, top: i32) -> Result<()> {
        let better = if self.metric.higher_is_better() { "higher" } else { "lower" };
        let title = match self.metric {
            Metric::Rate => "Flood: messages delivered",
            metric => metric.label(),
        };
        write(
            canvas,
            &format!("{title} ({better} is better)"),
            (MARGIN, top + TITLE / 2 + 4),
            22,
            HPos::Left,
        )?;
        let figures =
            self.rows.iter().flat_map(|(_, row)| [row.figure, row.rival_figure]).flatten();
        let largest = figures.fold(f64::MIN_POSITIVE, f64::max);
        let mut y = top + TITLE;
        for (score, row) in &self.rows {
            let bars = bars(score, row);
            write(
                canvas,
                &score.about,
                (AXIS - 12, y + bars.len() as i32 * BAR / 2),
                16,
                HPos::Right,
            )?;
            for ((server, figure), colour) in bars.into_iter().zip(COLOURS) {
                let end = AXIS + (figure.unwrap_or(0.0) / largest * LONGEST_BAR).ceil() as i32;
                canvas
                    .draw(&Rectangle::new([(AXIS, y + 1), (end, y + BAR - 1)], colour.filled()))?;
                let figure =
                    figure.map_or("no result".to_owned(), |figure| self.metric.show(figure));
                write(
                    canvas,
                    &format!("{server} {figure}"),
                    (end + 8, y + BAR / 2),
                    16,
                    HPos::Left,
                )?;
                y += BAR;
            }
            y += GAP;
        }
        Ok(())
    }
}

fn bars(score: &Score, row: &Row) -> Vec<(&'static str, Option<f64>)> {
    let rival = row.rival_entry.map(|rival| (score.entries[rival].server, row.rival_figure));
    [(score.entries[0].server, row.figure)].into_iter().chain(rival).collect()
}

fn write(canvas: &Canvas, text: &str, at: (i32, i32), size: u32, side: HPos) -> Result<()> {
    let style = ("sans-serif", size).into_font().color(&INK).pos(Pos::new(side, VPos::Center));
    Ok(canvas.draw_text(text, &style, at)?)
}
