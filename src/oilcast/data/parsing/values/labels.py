"""The vocabulary of column headers. Patterns match the output of `normalize_label`."""

# ruff: noqa: RUF001
import re
from collections.abc import Iterable
from functools import lru_cache

from oilcast.data.parsing.values.cells import split_words

_DATE = "dates?|datum|data|fecha|dato|tarih|tanggal|ngay|pvm|дата|日期|日付|날짜|일자"
DATE_NAME = f"((trade|trading|observation|price|business) ?)?({_DATE})"
DATE_WORD = (
    rf"(.* )?({DATE_NAME}|day|week|month|period[eo]?|time|datetime|timestamp|unix|epoch|ts|t"
    rf"|yyyymm(dd)?)( .*)?"
)
TIME_NAME = "(.* )?(time|timestamp|datetime|hour|hora|heure|zeit|uhrzeit|ora|czas|время|时间)( utc| gmt)?"
YEAR_NAME = "year|yr|yy|yyyy|jahr|annee|an|ano|anno|jaar|rok|ar|tahun|yıl|yil|год|年|年份|년|연도"
MONTH_NAME = "month|mon|mo|mm|monat|mois|mes|mese|maand|miesiac|manad|bulan|ay|месяц|月|月份|월|period[eo]?"
DAY_NAME = f"day|dd|day of month|tag|jour|dia|giorno|dag|dzien|hari|gun|день|日|일|{_DATE}"
QUARTER_NAME = "quarter|qtr|q|quartal|trimestre|kwartaal|kwartal|квартал|季度"
PERIOD_START_NAME = "((week|period|date) )?(start(ing)?|begin(ning)?|from)( date)?"
PERIOD_END_NAME = "((week|period|date) )?(end(ing)?|to)( date)?"

VINTAGE_NAME = (
    "(first )?(real ?time start|vintage|released?|pub(lication|lished)?|known|knowledge|available|as ?of"
    "|announced?|announcement|revision|issued?)"
    "( ?(date|time|timestamp|datetime|at|on|from))?|date (released|published|known|of (release|publication))"
)
EXPIRY_NAME = (
    "(.* )?(expiry|expiration|expires?|maturity|last trad(e|ing|eable)|ltd|verfall|echeance)( ?(date"
    "|day|dt))?"
)
CONTRACT_NAME = (
    "(.* )?(contract|delivery|deliv|symbol|ticker|ric|tenor|nearby|position|rank|strip|kontrakt"
    "|contrat|contrato)"
    "( ?(month|code|name|label|number|period|symbol|id|date))?"
)
# Date columns that describe a row without dating its value.
AUXILIARY_DATE_NAME = (
    f"{VINTAGE_NAME}|{EXPIRY_NAME}|{CONTRACT_NAME}"
    "|(.* )?(real ?time end|updated?|modified|created|retrieved|downloaded|exported|first notice)( .*)?"
)
# Columns whose values identify a series even where no date repeats.
SERIES_KEY_NAME = (
    "(series|serie|symbol|ticker|product|commodity|instrument|security|variable|indicator|benchmark|market"
    "|grade|crude|item|field|asset|location|region|country|area|currency|units?|msn)"
    "( ?(name|id|code|symbol|description))?|name|code"
)
COMMODITY_NAME = (
    "(.* )?(wti|brent|dubai|oman|urals|wcs|mars|opec|jet|kerosene|diesel|ulsd|gasoil|gasoline|rbob|petrol"
    "|heating oil|propane|naphtha|natural gas)( .*)?"
)

_CLOSE = (
    "close|close last|closing|clos(e|ing) ?(price|value)|schluss(kurs)?"
    "|((cours|prix|precio|preco|prezzo) d[ei] )?(cloture|cierre|fechamento|fecho|chiusura)"
    "|paatos(kurssi)?|zavreni|[اإ]غلاق|סגירה"
    "|slot(koers)?|zamkniecie|kurs zamkniecia|zaver|zaro|inchidere|stangning(skurs)?|slutkurs"
    "|sluttkurs|lukkekurs"
    "|kapanıs|kapanis|penutupan|tutup|đong cua|(цена )?закрыти[ея]|закриття|κλεισιμο"
    "|收[盘盤][价價]?|終値|종가"
)
_SETTLEMENT = (
    "(px )?settle(ment|d)?( ?price)?|sett( price)?|abrechnungspreis|compensation|liquidacion|ajuste"
    "|结算价?|清算値"
)
_LAST = (
    "last( ?price)?|latest|px last|zuletzt|letzter|dernier|ultimo|laatste|ostatnio|senaste?|terakhir|son"
    "|simdi|lan cuoi|последняя|最新价?"
)
_GENERIC_VALUE = (
    "price|value|val|obs ?value( value)?|preis|kurs|wert|prix|cours|valeur|precio|preco|valor"
    "|prezzo|valore|prijs"
    "|koers|waarde|cena|wartosc|pris|hinta|harga|nilai|fiyat|gia|цена|значение|价格|価格|가격"
)
# The value among several columns, in order of preference.
VALUE_NAMES = (_CLOSE, _SETTLEMENT, _LAST, "adj(usted)? ?close", _GENERIC_VALUE)
SETTLEMENT_NAMES = (_SETTLEMENT, _CLOSE, _LAST, _GENERIC_VALUE)
BAR_FIELD_NAME = (
    "(.* )?(open|high|low|eroffnung|hoch|tief|ouverture|haut|bas|apertura|abertura|maxim[oa]"
    "|minim[oa]|otwarcie"
    "|najwyzszy|najnizszy|открытие|[开開][盘盤]价?|最高价?|最低价?|始値|高値|安値|시가|고가|저가)( price)?"
)
VOLUME_NAME = "(.* )?(vol|volume|volumen|wolumen|объем|成交量|change|chg|returns?|open int(erest)?|oi)( .*)?"
SECONDARY_NAME = (
    f"{VOLUME_NAME}|id|no|nr|row|index|unnamed.*|week|weekday|{YEAR_NAME}|{MONTH_NAME}|{DAY_NAME}"
    f"|{QUARTER_NAME}"
)
DERIVED_NAME = "(.* )?(spread|diff|differential|premium|discount|crack|ratio|minus|less|vs|forecast)( .*)?"
_TOTAL = (
    "(sub ?)?totals?|totale|totaal|sum|summe|suma|somme|gesamt|average|avg|mean|ø"
    "|(monats|jahres)?mittel(wert)?|durchschnitt|moyenne"
    "|promedio|media|gemiddelde|razem|srednia|jumlah|rata rata"
    "|итого|всего|среднее|[合小][计計]|总计|平均|합계|평균"
)
TOTAL_NAME = f"(.* )?({_TOTAL}|median|min|max|minimum|maximum|highest|lowest|count|annual|ytd)( .*)?"
# In a dated row, only a bare label marks a total: "above average" is a remark.
TOTAL_LABEL = f"((grand|week|month|year)(ly)? |annual )?({_TOTAL})"


@lru_cache(maxsize=4096)
def normalize_label(label: str) -> str:
    """A label without case, punctuation, a bracketed unit or an ordinal prefix ("4. close")."""
    return " ".join(split_words(re.sub(r"(?<=\S) ?[(\[].*[)\]]$|^\d\. (?=\D)", "", label[:200])))


def has_name(labels: Iterable[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, normalize_label(label)) for label in labels)
